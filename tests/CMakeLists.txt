find_package(PkgConfig REQUIRED)
pkg_check_modules(TESTING REQUIRED IMPORTED_TARGET cmocka gsl mpfr)

function(rayfit_test name source)
  add_executable(test_${name} c/test_${source}.c)
  target_link_libraries(test_${name} PRIVATE rayfit_static PkgConfig::TESTING)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

foreach(lane IN LISTS RAYFIT_LANES)
  rayfit_test(elementary_${lane} elementary)
  rayfit_use_lane(test_elementary_${lane} ${lane})
endforeach()
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/c c/test_*.c)
list(TRANSFORM names REPLACE "test_(.*)\\.c" "\\1")
list(REMOVE_ITEM names elementary faults compounds)
foreach(name IN LISTS names)
  rayfit_test(${name} ${name})
endforeach()
target_link_options(test_prepare PRIVATE LINKER:--wrap=posix_memalign)
add_test(NAME selftest COMMAND rayfit_command selftest)

# The command, with the real CUDA drivers over a stand-in for the GPU.
get_property(parts GLOBAL PROPERTY RAYFIT_PARTS)
add_library(host_device OBJECT c/host_device.c ${RAYFIT_DEVICE_KERNELS})
target_compile_definitions(host_device PRIVATE RF_FOR_DEVICE)
target_link_libraries(host_device PRIVATE rayfit_flags)
add_executable(rayfit_host_device $<TARGET_OBJECTS:host_device>)
target_link_libraries(rayfit_host_device PRIVATE rayfit_cli ${parts})
add_test(NAME cuda_on_host COMMAND rayfit_host_device selftest --backend cuda --threads 1)

add_executable(test_host_device c/test_device.c $<TARGET_OBJECTS:host_device>)
target_link_libraries(test_host_device PRIVATE ${parts} PkgConfig::TESTING)
add_test(NAME device_arrays_on_host COMMAND test_host_device)

if(RAYFIT_IO)
  rayfit_test(compounds compounds)
  rayfit_test(faults faults)
  target_link_options(test_faults PRIVATE
      LINKER:--wrap=posix_memalign,--wrap=pwrite,--wrap=fsync,--wrap=rename,--wrap=ftruncate,--wrap=pthread_create
      LINKER:--wrap=statvfs)
endif()

# Without RAYFIT_FUZZ the targets are only compiled.
option(RAYFIT_FUZZ "Link the libFuzzer targets, which need Clang and a sanitizer" OFF)
if(RAYFIT_IO)
  foreach(name IN ITEMS job mrc angles camera graph beads cloud mesh motion scanner png)
    if(RAYFIT_FUZZ)
      add_executable(fuzz_${name} fuzz/parsers.c)
      target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
      target_compile_options(rayfit_io PRIVATE -fsanitize=fuzzer-no-link)
    else()
      add_library(fuzz_${name} OBJECT fuzz/parsers.c)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE rayfit_static)
    target_compile_definitions(fuzz_${name} PRIVATE FUZZ_TARGET="${name}")
  endforeach()
endif()

# For the warnings and the linter. The tests build the examples again, against an installed rayfit.
add_library(examples OBJECT ../examples/own_model.c ../examples/register.c ../examples/run_job.c)
target_link_libraries(examples PRIVATE rayfit_flags PkgConfig::TESTING)

# The long ones start first.
set_tests_properties(cuda_on_host PROPERTIES COST 100)
if(RAYFIT_IO)
  set_tests_properties(faults PROPERTIES COST 100)
endif()
