/* The table of file formats. A new format is a file in src/io/formats that defines an rf_reader, and a row
   here. Messages list the formats in this order, and the earlier row wins where two match a file equally. */
#include "io/readers/table.h"

/* clang-format off */
#define EACH_READER(ROW)  \
    ROW(rf_hdf5_reader)   \
    ROW(rf_nifti_reader)  \
    ROW(rf_tiff_reader)   \
    ROW(rf_png_reader)    \
    ROW(rf_mrc_reader)    \
    ROW(rf_dicom_reader)  \
    ROW(rf_nikon_reader)  \
    ROW(rf_zeiss_reader)  \
    ROW(rf_bruker_reader) \
    ROW(rf_pcd_reader)    \
    ROW(rf_ply_reader)    \
    ROW(rf_stl_reader)    \
    ROW(rf_obj_reader)    \
    ROW(rf_camera_reader) \
    ROW(rf_bal_reader)    \
    ROW(rf_g2o_reader)    \
    ROW(rf_bead_reader)   \
    ROW(rf_angle_reader)
/* clang-format on */

#define DECLARE(reader) extern const rf_reader reader;
EACH_READER(DECLARE)

#define ADDRESS(reader) &(reader),
const rf_reader *const rf_readers[] = {EACH_READER(ADDRESS) NULL};
