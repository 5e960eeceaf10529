# The layer under the CUDA drivers, as the object library rayfit_device: the real one where there is an nvcc, and
# otherwise one that only says so.

file(GLOB RAYFIT_DEVICE_KERNELS CONFIGURE_DEPENDS src/backend/kernels/*.c src/backend/cuda/kernels/*.c)

# Unlike the option, this holds for one run of CMake only.
if(DEFINED ENV{RAYFIT_SKIP_CUDA})
  set(RAYFIT_CUDA OFF)
endif()

if(RAYFIT_CUDA AND NOT CMAKE_CROSSCOMPILING AND NOT DEFINED ENV{CUDACXX})
  find_program(RAYFIT_NVCC nvcc PATHS /usr/local/cuda/bin /opt/cuda/bin)
  if(RAYFIT_NVCC)
    set(ENV{CUDACXX} ${RAYFIT_NVCC})
  endif()
endif()
if(RAYFIT_CUDA AND DEFINED ENV{CUDACXX})
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(RAYFIT_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80-virtual)
    set(adds_machine_code ON)
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
endif()

if(NOT RAYFIT_CUDA OR NOT CMAKE_CUDA_COMPILER OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  message(STATUS "Building without the CUDA back end, which needs nvcc 12 or later")
  add_library(rayfit_device OBJECT src/backend/cuda/absent.c)
  target_link_libraries(rayfit_device PUBLIC rayfit_flags)
  return()
endif()

if(CMAKE_CUDA_FLAGS MATCHES "fast[-_]math|ftz|prec-|fmad")
  message(FATAL_ERROR "rayfit's results are defined bit for bit, so CMAKE_CUDA_FLAGS cannot change the arithmetic")
endif()

# The PTX in build/ptx is what this very compilation kept on its way to machine code.
set(kept ${PROJECT_BINARY_DIR}/CMakeFiles/cuda-intermediates)
file(MAKE_DIRECTORY ${kept} ${PROJECT_BINARY_DIR}/ptx)
add_library(rayfit_device OBJECT src/backend/cuda/runtime.cu)
# CMake gives a file one language, and these are C as well, so nvcc gets each through a file that includes it.
foreach(source IN LISTS RAYFIT_DEVICE_KERNELS)
  get_filename_component(name ${source} NAME_WE)
  file(CONFIGURE OUTPUT cuda/${name}.cu CONTENT "#include \"${source}\"\n")
  target_sources(rayfit_device PRIVATE ${PROJECT_BINARY_DIR}/cuda/${name}.cu)
endforeach()
target_compile_definitions(rayfit_device PRIVATE RF_FOR_DEVICE)
target_link_libraries(rayfit_device PUBLIC rayfit_flags)
set_target_properties(rayfit_device PROPERTIES CUDA_STANDARD 17 CUDA_STANDARD_REQUIRED ON)
target_compile_options(rayfit_device PRIVATE
    --fmad=false --ftz=false --prec-div=true --prec-sqrt=true --threads=2 --keep --keep-dir=${kept}
    --diag-suppress=177 -Xcompiler=-fno-exceptions,-fno-threadsafe-statics
    $<$<BOOL:${RAYFIT_WERROR}>:--Werror=all-warnings>)
# All machine code comes from one PTX, which is the one that the tests audit and run. A build for tests needs little.
if(adds_machine_code)
  set(cards sm_90)
  if(NOT RAYFIT_TESTS)
    list(APPEND cards sm_80)
  endif()
  if(NOT RAYFIT_TESTS AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND cards sm_100 sm_120)
  endif()
  list(TRANSFORM cards PREPEND --generate-code=arch=compute_80,code=)
  target_compile_options(rayfit_device PRIVATE ${cards})
endif()
add_custom_target(rayfit_ptx ALL COMMAND sh -c "cp \"$0\"/*.ptx \"$1\"" ${kept} ${PROJECT_BINARY_DIR}/ptx VERBATIM)
add_dependencies(rayfit_ptx rayfit_device)
