#include "job/export.h"

#include "base/size.h"
#include "io/names.h"
#include "numeric/vec3.h"

#include <errno.h>
#include <nifti2_io.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>
#include <zlib.h>

static const char *const TIFF_ENDINGS[] = {".tif", ".tiff", NULL};
static const char *const NIFTI_ENDINGS[] = {".nii", ".nii.gz", NULL};

/* TIFF has no unit of millimetres. */
static const double MM_PER_CM = 10;
/* Allowed for each page's tags, to tell whether a file needs BigTIFF's 64-bit offsets. */
enum { TIFF_PAGE_HEADER_BYTES = 512 };

bool rf_export_is_tiff(const char *path) {
    return rf_ends_in_any(path, TIFF_ENDINGS);
}

rf_export_levels rf_export_levels_of(const rf_job *job) {
    const int bits = (int)rf_job_number_or(job, RF_KEY_EXPORT_BITS, 32);
    if (bits == 32)
        return (rf_export_levels){.bits = bits, .step = 1};
    double window[2] = {0, 0};
    rf_job_numbers_if_given(job, RF_KEY_EXPORT_WINDOW, window);
    return (rf_export_levels){.bits = bits,
                              .low = window[0],
                              .step = (window[1] - window[0]) / (double)((1U << (unsigned)bits) - 1)};
}

rf_status rf_export_check_volume_keys(rf_job *job) {
    const char *path = rf_job_text(job, RF_KEY_EXPORT);
    if (path && !rf_export_is_tiff(path) && !rf_ends_in_any(path, NIFTI_ENDINGS))
        return RF_REFUSE(job->scope->error,
                         "%s: the name in \"export\" must end in .nii, .nii.gz, .tif or .tiff", path);
    if (!rf_job_has(job, RF_KEY_EXPORT_SLICES))
        RF_TRY(rf_job_refuse_without(job, RF_KEY_EXPORT_BITS, RF_KEY_EXPORT));
    const rf_export_levels levels = rf_export_levels_of(job);
    if (levels.bits != 8 && levels.bits != 16 && levels.bits != 32)
        return RF_JOB_REFUSE(job, "\"export_bits\" is %d, but must be 8, 16 or 32", levels.bits);
    if (levels.bits == 32 && rf_job_has(job, RF_KEY_EXPORT_WINDOW))
        return RF_JOB_REFUSE(
            job, "\"export_window\" is for an \"export_bits\" of 8 or 16; give that, or remove it");
    if (!(levels.step > 0))
        return RF_JOB_REFUSE(job,
                             "%d bits need \"export_window\": the lowest attenuation per mm, and then a "
                             "higher one. \"rayfit preview\" shows the range",
                             levels.bits);
    return RF_OK;
}

rf_status rf_export_check_transform_name(rf_scope *scope, const char *path) {
    if (rf_ends_in(path, ".tfm"))
        return RF_OK;
    return RF_REFUSE(scope->error, "%s: the name in \"export\" must end in .tfm", path);
}

rf_status rf_volume_exporter_start(const rf_result *result, rf_export_levels levels, rf_volume_exporter *e) {
    *e = (rf_volume_exporter){.scope = result->scope,
                              .volume = rf_result_find(result, "/volume/data", NULL),
                              .affine = rf_result_find(result, "/volume/data", "affine")->values,
                              .levels = levels};
    const int64_t bytes = rf_entry_slice_bytes(e->volume);
    e->slice_bytes = bytes / (32 / levels.bits);
    RF_NEED(e->slice = rf_scope_alloc(e->scope, bytes, 1, "a slice"));
    return RF_OK;
}

/* The levels replace the floats from the start on, so they never overtake them. */
rf_status rf_volume_exporter_fetch(const rf_volume_exporter *e, int64_t z) {
    RF_TRY(rf_entry_fetch(e->volume, z, 1, e->slice));
    const rf_export_levels levels = e->levels;
    if (levels.bits == 32)
        return RF_OK;
    const double highest = (double)((1U << (unsigned)levels.bits) - 1);
    uint8_t *bytes = e->slice;
    for (int64_t i = 0; i < e->volume->set.shape[1] * e->volume->set.shape[2]; i++) {
        float value;
        memcpy(&value, bytes + 4 * i, sizeof value);
        const uint16_t level = (uint16_t)vd_clamp((value - levels.low) / levels.step + 0.5, 0, highest);
        if (levels.bits == 8)
            bytes[i] = (uint8_t)level;
        else
            memcpy(bytes + 2 * i, &level, sizeof level);
    }
    return RF_OK;
}

/* The output keeps the first failure. */
static void check_write(rf_output *output, bool succeeded) {
    if (!succeeded && !output->failure)
        output->failure = errno ? errno : EIO;
}

rf_nifti_start rf_export_nifti_start(const rf_volume_exporter *e) {
    const int64_t *shape = e->volume->set.shape;
    const double *affine = e->affine;
    const short integer_type = e->levels.bits == 8 ? DT_UINT8 : DT_UINT16;
    nifti_1_header header = {.sizeof_hdr = sizeof header,
                             .dim = {3, (short)shape[2], (short)shape[1], (short)shape[0], 1, 1, 1, 1},
                             .datatype = (short)(e->levels.bits == 32 ? DT_FLOAT32 : integer_type),
                             .bitpix = (short)e->levels.bits,
                             .pixdim = {1, (float)affine[0], (float)affine[5], (float)affine[10]},
                             .vox_offset = sizeof header + 4,
                             .scl_slope = (float)e->levels.step,
                             .scl_inter = (float)e->levels.low,
                             .xyzt_units = NIFTI_UNITS_MM,
                             .descrip = "attenuation per mm",
                             .qform_code = NIFTI_XFORM_SCANNER_ANAT,
                             .sform_code = NIFTI_XFORM_SCANNER_ANAT,
                             .qoffset_x = (float)affine[3],
                             .qoffset_y = (float)affine[7],
                             .qoffset_z = (float)affine[11],
                             .magic = "n+1"};
    for (int i = 0; i < 4; i++) {
        header.srow_x[i] = (float)affine[i];
        header.srow_y[i] = (float)affine[4 + i];
        header.srow_z[i] = (float)affine[8 + i];
    }
    rf_nifti_start start = {{0}};
    _Static_assert(sizeof start == sizeof header + 4, "the voxels follow at vox_offset");
    memcpy(start.bytes, &header, sizeof header);
    return start;
}

static rf_status write_nifti(const rf_volume_exporter *e, rf_output *output) {
    const int64_t *n = e->volume->set.shape;
    if (rf_max(n[0], rf_max(n[1], n[2])) > INT16_MAX)
        return RF_REFUSE(e->scope->error, "%s: NIfTI holds at most %d voxels along an axis; export a TIFF",
                         output->path, INT16_MAX);
    /* The fastest compression, or none. */
    gzFile stream = gzdopen(dup(output->descriptor), rf_ends_in(output->path, ".gz") ? "wb1" : "wT");
    const rf_nifti_start start = rf_export_nifti_start(e);
    check_write(output, stream && gzfwrite(&start, sizeof start, 1, stream));
    rf_status status = RF_OK;
    for (int64_t z = 0; z < n[0] && status == RF_OK && !output->failure; z++) {
        status = rf_volume_exporter_fetch(e, z);
        if (status == RF_OK)
            check_write(output, gzfwrite(e->slice, (size_t)e->slice_bytes, 1, stream));
    }
    check_write(output, gzclose(stream) == Z_OK);
    RF_TRY(status);
    rf_output_sync(output);
    return rf_output_status(e->scope, output);
}

/* ImageJ takes the spacing of the slices from it, and the straight line from levels to values. */
const char *rf_export_tiff_description(const rf_volume_exporter *e, int64_t slices) {
    rf_error line = {""};
    if (e->levels.bits < 32)
        rf_error_write(&line, "cf=0\nc0=%.9g\nc1=%.9g\nvunit=1/mm\n", e->levels.low, e->levels.step);
    return rf_scope_format(e->scope, "ImageJ=1.11a\nslices=%d\nunit=cm\nspacing=%.9g\n%s", (int)slices,
                           e->affine[10] / MM_PER_CM, line.message);
}

/* Only the first page has a description. */
static bool write_tiff_page(TIFF *tiff, const rf_volume_exporter *e, const char *description) {
    const uint32_t rows = (uint32_t)e->volume->set.shape[1], columns = (uint32_t)e->volume->set.shape[2];
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, columns) && TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, rows) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, e->levels.bits) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                        e->levels.bits == 32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, rows) &&
           TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_CENTIMETER) &&
           TIFFSetField(tiff, TIFFTAG_XRESOLUTION, MM_PER_CM / e->affine[0]) &&
           TIFFSetField(tiff, TIFFTAG_YRESOLUTION, MM_PER_CM / e->affine[5]) &&
           (!description || TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description)) &&
           TIFFWriteEncodedStrip(tiff, 0, e->slice, e->slice_bytes) >= 0 && TIFFWriteDirectory(tiff);
}

rf_status rf_export_tiff(const rf_volume_exporter *e, rf_range slices, rf_output *output) {
    const char *description = rf_export_tiff_description(e, slices.count);
    RF_NEED(description);
    const int descriptor = dup(output->descriptor);
    const bool big = slices.count * (e->slice_bytes + TIFF_PAGE_HEADER_BYTES) > UINT32_MAX;
    TIFF *tiff = TIFFFdOpen(descriptor, output->part, big ? "wl8" : "wl");
    check_write(output, tiff);
    rf_status status = RF_OK;
    for (int64_t i = 0; i < slices.count && status == RF_OK && !output->failure; i++) {
        status = rf_volume_exporter_fetch(e, slices.first + i);
        if (status == RF_OK)
            check_write(output, write_tiff_page(tiff, e, i ? NULL : description));
    }
    if (tiff)
        TIFFClose(tiff);
    else
        close(descriptor);
    RF_TRY(status);
    rf_output_sync(output);
    return rf_output_status(e->scope, output);
}

rf_status rf_export_volume(const rf_result *result, rf_export_levels levels, rf_output *output) {
    rf_volume_exporter e;
    RF_TRY(rf_volume_exporter_start(result, levels, &e));
    if (rf_export_is_tiff(output->path))
        return rf_export_tiff(&e, (rf_range){.count = rf_entry_slices(e.volume)}, output);
    return write_nifti(&e, output);
}

const char RF_TRANSFORM_PLACEMENT[] = "#From the object to the volume in ITK:";

/* The rows of the matrix from the object's frame to where ITK puts the volume. */
static void object_to_itk(const rf_volume_file *volume, double matrix[12]) {
    const double *own = volume->grid.affine;
    const m3 steps = m3_transpose(m3_set(own, 4));
    double theirs[12];
    for (int i = 0; i < 12; i++)
        theirs[i] =
            volume->itk.affine[i] * (volume->itk.takes_spacing && i % 4 < 3 ? v3_norm(steps.row[i % 4]) : 1);
    const m3 linear = m3_multiply(m3_set(theirs, 4), m3_inverse(m3_set(own, 4)));
    const v3 origin = {own[3], own[7], own[11]};
    for (long i = 0; i < 3; i++) {
        const v3 row = linear.row[i];
        memcpy(matrix + 4 * i, (const double[]){row.x, row.y, row.z, theirs[4 * i + 3] - v3_dot(row, origin)},
               sizeof(double[4]));
    }
}

/* ITK's transforms resample: they lead from the world back to the object, in LPS. So this is the pose's
   inverse, [R' | -R't], with x and y reversed unless the volume was in LPS too. */
rf_error rf_export_transform_text(const double pose[16], bool lps, const double *placement) {
    const double sign[4] = {lps ? 1 : -1, lps ? 1 : -1, 1, 1};
    double inverse[12], matrix[12];
    for (int i = 0; i < 3; i++) {
        for (int column = 0; column < 3; column++)
            inverse[4 * i + column] = sign[column] * pose[4 * column + i];
        inverse[4 * i + 3] = -(pose[i] * pose[3] + pose[4 + i] * pose[7] + pose[8 + i] * pose[11]);
    }
    for (int i = 0; i < 12; i++) {
        const int row = i / 4, column = i % 4;
        matrix[i] = sign[row] * inverse[i];
        if (!placement)
            continue;
        matrix[i] = column == 3 ? placement[i] : 0;
        for (int k = 0; k < 3; k++)
            matrix[i] += placement[4 * row + k] * inverse[4 * k + column];
    }
    rf_error text = {
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\nParameters:"};
    for (int i = 0; i < 9; i++)
        rf_error_append(&text, " %.17g", matrix[i / 3 * 4 + i % 3]);
    rf_error_append(&text, " %.17g %.17g %.17g\nFixedParameters: 0 0 0\n", matrix[3], matrix[7], matrix[11]);
    if (!placement)
        return text;
    rf_error_append(&text, "%s", RF_TRANSFORM_PLACEMENT);
    for (int i = 0; i < 12; i++)
        rf_error_append(&text, " %.17g%s", placement[i], i == 11 ? "\n" : "");
    return text;
}

rf_status rf_export_transform(rf_scope *scope, const double pose[16], const rf_volume_file *volume,
                              rf_output *output) {
    double placement[12];
    if (volume->itk.differs)
        object_to_itk(volume, placement);
    const rf_error text = rf_export_transform_text(pose, volume->lps, volume->itk.differs ? placement : NULL);
    rf_output_write(output, text.message, strlen(text.message), 0);
    rf_output_sync(output);
    return rf_output_status(scope, output);
}
