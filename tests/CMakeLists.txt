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
foreach(name IN ITEMS numeric objective flags pose projector register threads)
  rayfit_test(${name} ${name})
endforeach()
add_test(NAME selftest COMMAND rayfit_command selftest)

if(RAYFIT_IO)
  rayfit_test(faults faults)
  target_link_options(test_faults PRIVATE
      LINKER:--wrap=posix_memalign,--wrap=pwrite,--wrap=fsync,--wrap=rename,--wrap=ftruncate,--wrap=pthread_create)
endif()
