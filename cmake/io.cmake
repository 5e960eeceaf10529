# The libraries behind src/io, as the one target rayfit_io_libraries.

find_package(PkgConfig REQUIRED)
pkg_search_module(HDF5 IMPORTED_TARGET hdf5-serial>=1.10.7 hdf5>=1.10.7)
pkg_check_modules(CJSON IMPORTED_TARGET libcjson>=1.7.13)
pkg_check_modules(TIFF IMPORTED_TARGET libtiff-4)
find_package(OpenSSL 3 COMPONENTS Crypto)
find_package(ZLIB)
find_path(NIFTI_INCLUDE nifti2_io.h PATH_SUFFIXES nifti)
find_library(NIFTI_LIBRARY nifti2)
if(NOT (HDF5_FOUND AND TIFF_FOUND AND CJSON_FOUND AND OPENSSL_FOUND AND ZLIB_FOUND AND NIFTI_INCLUDE AND NIFTI_LIBRARY))
  message(FATAL_ERROR "Jobs and files need HDF5, cJSON, libtiff, OpenSSL, zlib and nifti_clib. On Debian or Ubuntu, "
                      "scripts/install-packages installs them. -DRAYFIT_IO=OFF builds the core without them.")
endif()

add_library(rayfit_io_libraries INTERFACE)
target_include_directories(rayfit_io_libraries SYSTEM INTERFACE ${NIFTI_INCLUDE})
target_link_libraries(rayfit_io_libraries INTERFACE
    PkgConfig::HDF5 PkgConfig::CJSON PkgConfig::TIFF OpenSSL::Crypto ZLIB::ZLIB ${NIFTI_LIBRARY})
