cmake_minimum_required(VERSION 3.18)
project(rayfit VERSION 0.2.0 LANGUAGES C DESCRIPTION "Fits models to X-ray images, with the same bits on every machine")

option(RAYFIT_IO "Build jobs and file formats, which need HDF5, cJSON and other libraries" ON)
option(RAYFIT_CUDA "Build the CUDA back end, if there is an nvcc" ON)
option(RAYFIT_AVX512 "Build the AVX-512 back end, on x86" ON)
option(RAYFIT_MPI "Build the module that spreads a job over ranks, if there is an MPI" ON)
option(RAYFIT_GSL "Build the module for the statistics of a report, which links GSL and so is under the GPL" ON)
option(RAYFIT_TESTS "Build the C tests, which need cmocka, GSL and MPFR" OFF)
option(RAYFIT_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH $ORIGIN) # for the modules

find_package(Threads REQUIRED)
include(cmake/flags.cmake)
include(cmake/cuda.cmake)

# Compiles the .c files of some folders of src/ once, for both the shared and the static library.
add_library(rayfit SHARED)
add_library(rayfit_static STATIC)
function(rayfit_part name)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PUBLIC rayfit_flags)
  target_link_libraries(rayfit PRIVATE ${name})
  target_link_libraries(rayfit_static PUBLIC ${name})
  set_property(GLOBAL APPEND PROPERTY RAYFIT_PARTS ${name})
endfunction()

rayfit_part(rayfit_core base numeric pose geometry mesh projector points model backend parallel ops ops/* solve solve/*
            preprocess preprocess/* fit fit/* selftest)
target_sources(rayfit_core PRIVATE src/backend/cuda/drivers.c)
target_link_libraries(rayfit PRIVATE rayfit_device)
target_link_libraries(rayfit_static PUBLIC rayfit_device)
target_link_options(rayfit PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map,--as-needed)
foreach(lane IN LISTS RAYFIT_LANES)
  rayfit_part(rayfit_cpu_${lane} backend/cpu backend/kernels)
  rayfit_use_lane(rayfit_cpu_${lane} ${lane})
  # Parsing this header takes a third of a lane's build. Compiler caches cannot store what uses it precompiled.
  if(lane MATCHES "^avx" AND NOT CMAKE_C_COMPILER_LAUNCHER)
    target_precompile_headers(rayfit_cpu_${lane} PRIVATE <immintrin.h>)
  endif()
endforeach()

if(RAYFIT_IO)
  include(cmake/io.cmake)
  rayfit_part(rayfit_io io io/* job job/* report runner)
  add_dependencies(rayfit ${RAYFIT_MODULES})
  add_dependencies(rayfit_static ${RAYFIT_MODULES})
  target_link_libraries(rayfit_io PUBLIC rayfit_io_libraries)
endif()

target_include_directories(rayfit INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
add_library(rayfit::rayfit ALIAS rayfit)
add_library(rayfit::static ALIAS rayfit_static)
set_target_properties(rayfit_static PROPERTIES OUTPUT_NAME rayfit)
# Structs may change between minor releases, so a program never loads a library of another one.
set_target_properties(rayfit PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The command uses only the public API, but holds its own copy of the library, which starts faster.
add_library(rayfit_cli OBJECT src/cli/main.c src/cli/arguments.c src/cli/usage.c src/cli/console.c
            "$<$<BOOL:${RAYFIT_IO}>:src/cli/files.c;src/cli/junit.c;src/cli/ranks.c>")
target_compile_definitions(rayfit_cli PRIVATE RAYFIT_IO=$<BOOL:${RAYFIT_IO}>
                           RF_MPI_MODULE="librayfit_mpi-${PROJECT_VERSION}.so")
target_link_libraries(rayfit_cli PRIVATE rayfit_flags)
add_executable(rayfit_command)
target_link_libraries(rayfit_command PRIVATE rayfit_cli rayfit_static)
target_link_options(rayfit_command PRIVATE LINKER:--as-needed)
set_target_properties(rayfit_command PROPERTIES OUTPUT_NAME rayfit)
if(RAYFIT_IO)
  add_dependencies(rayfit_command ${RAYFIT_MODULES})
endif()

include(cmake/install.cmake)

if(RAYFIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
