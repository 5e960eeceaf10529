# The libraries behind src/io, as the one target rayfit_io_libraries, and the modules that it loads when it needs them.

find_package(PkgConfig REQUIRED)
pkg_search_module(HDF5 IMPORTED_TARGET hdf5-serial>=1.10.7 hdf5>=1.10.7)
pkg_check_modules(CJSON IMPORTED_TARGET libcjson>=1.7.13)
pkg_check_modules(TIFF IMPORTED_TARGET libtiff-4)
pkg_check_modules(LZF IMPORTED_TARGET liblzf)
find_package(OpenSSL 3 COMPONENTS Crypto)
find_package(ZLIB)
pkg_check_modules(PNG IMPORTED_TARGET libpng>=1.6.22)
pkg_check_modules(OLECF IMPORTED_TARGET libolecf)
pkg_check_modules(XRAYLIB IMPORTED_TARGET libxrl>=4)
pkg_check_modules(GSL IMPORTED_TARGET gsl)
find_path(NIFTI_INCLUDE nifti2_io.h PATH_SUFFIXES nifti)
find_library(NIFTI_LIBRARY nifti2)
find_path(GDCM_INCLUDE gdcmImageReader.h PATH_SUFFIXES gdcm-3.2 gdcm-3.0 gdcm)
foreach(part IN ITEMS MSFF DSED Common)
  find_library(GDCM_${part} gdcm${part})
endforeach()
if(NOT (GDCM_INCLUDE AND GDCM_MSFF AND PNG_FOUND AND (GSL_FOUND OR NOT RAYFIT_GSL) AND OLECF_FOUND AND XRAYLIB_FOUND AND
        LZF_FOUND AND HDF5_FOUND AND TIFF_FOUND AND CJSON_FOUND AND OPENSSL_FOUND AND ZLIB_FOUND AND NIFTI_INCLUDE AND NIFTI_LIBRARY))
  message(FATAL_ERROR "Jobs and files need HDF5, cJSON, libtiff, libpng, GSL, GDCM, OpenSSL, zlib, liblzf, libolecf, "
                      "xraylib and nifti_clib. "
                      "On Debian or Ubuntu, scripts/install-packages installs them. "
                      "-DRAYFIT_IO=OFF builds the core without them.")
endif()

enable_language(CXX)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# GDCM runs in a helper program, which a module beside it starts.
set(gdcm_helper rayfit-gdcm-${PROJECT_VERSION})
add_executable(rayfit_gdcm src/io/dicom/gdcm.cpp)
set_target_properties(rayfit_gdcm PROPERTIES OUTPUT_NAME ${gdcm_helper})
target_include_directories(rayfit_gdcm SYSTEM PRIVATE ${GDCM_INCLUDE})
target_link_libraries(rayfit_gdcm PRIVATE ${GDCM_MSFF} ${GDCM_DSED} ${GDCM_Common} ZLIB::ZLIB)
add_library(rayfit_dicom MODULE src/io/dicom/gdcm_start.cpp)
set_target_properties(rayfit_dicom PROPERTIES OUTPUT_NAME rayfit_dicom-${PROJECT_VERSION})
target_compile_definitions(rayfit_dicom PRIVATE RF_GDCM_HELPER="${gdcm_helper}")
target_link_libraries(rayfit_dicom PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(rayfit_dicom rayfit_gdcm)
foreach(target IN ITEMS rayfit_gdcm rayfit_dicom)
  target_include_directories(${target} PRIVATE src)
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${RAYFIT_WERROR}>:-Werror>)
endforeach()

set(RAYFIT_MODULES rayfit_dicom)

if(RAYFIT_GSL)
  add_library(rayfit_statistics MODULE src/report/module/statistics.c)
  set_target_properties(rayfit_statistics PROPERTIES OUTPUT_NAME rayfit_statistics-${PROJECT_VERSION})
  target_link_libraries(rayfit_statistics PRIVATE rayfit_flags PkgConfig::GSL)
  list(APPEND RAYFIT_MODULES rayfit_statistics)
endif()

if(RAYFIT_MPI)
  find_package(MPI COMPONENTS C)
endif()
if(RAYFIT_MPI AND MPI_C_FOUND)
  add_library(rayfit_mpi MODULE src/cli/module/mpi.c)
  set_target_properties(rayfit_mpi PROPERTIES OUTPUT_NAME rayfit_mpi-${PROJECT_VERSION})
  target_link_libraries(rayfit_mpi PRIVATE rayfit_flags MPI::MPI_C)
  list(APPEND RAYFIT_MODULES rayfit_mpi)
endif()

# The assembler embeds the report's page, style and scripts.
file(GLOB web CONFIGURE_DEPENDS src/report/web/*)
set_source_files_properties(src/report/document.c PROPERTIES OBJECT_DEPENDS "${web}"
                            COMPILE_DEFINITIONS RF_WEB_FOLDER="${PROJECT_SOURCE_DIR}/src/report/web")

add_library(rayfit_io_libraries INTERFACE)
target_include_directories(rayfit_io_libraries SYSTEM INTERFACE ${NIFTI_INCLUDE})
target_compile_definitions(rayfit_io_libraries INTERFACE RF_DICOM_MODULE="librayfit_dicom-${PROJECT_VERSION}.so"
    RF_GDCM_HELPER="${gdcm_helper}"
    RF_STATISTICS_MODULE="librayfit_statistics-${PROJECT_VERSION}.so")
target_link_libraries(rayfit_io_libraries INTERFACE
    PkgConfig::HDF5 PkgConfig::CJSON PkgConfig::TIFF PkgConfig::LZF PkgConfig::PNG OpenSSL::Crypto ZLIB::ZLIB
    PkgConfig::OLECF PkgConfig::XRAYLIB ${NIFTI_LIBRARY} ${CMAKE_DL_LIBS})
