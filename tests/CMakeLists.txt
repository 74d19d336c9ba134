find_package(GTest QUIET)
find_path(nlohmann_INCLUDE_DIR nlohmann/json.hpp)
if(NOT TARGET GTest::gmock_main OR NOT nlohmann_INCLUDE_DIR)
  message(STATUS "GoogleTest or nlohmann-json is missing, so there are no tests. To get them: scripts/install-packages test")
  return()
endif()

# Built by `cmake --build build --target tests`, so that building the product stays quick.
file(GLOB sources CONFIGURE_DEPENDS support/*.cpp unit/*.cpp scenarios/*.cpp)
add_executable(tests EXCLUDE_FROM_ALL ${sources})
set_target_properties(tests PROPERTIES OUTPUT_NAME torchguard-tests)
target_compile_options(tests PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)  # unity builds
target_compile_definitions(tests PRIVATE TORCHGUARD_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TORCHGUARD_BUILD_DIR="${PROJECT_BINARY_DIR}"
                           TORCHGUARD_STATIC_TOOL=$<BOOL:${TORCHGUARD_STATIC_TOOL}>)
target_link_libraries(tests PRIVATE torchguard_cli GTest::gmock_main)
if(NOT CMAKE_UNITY_BUILD)  # these headers are most of each file's compile time
  target_precompile_headers(tests PRIVATE <gmock/gmock.h> <gtest/gtest.h> <nlohmann/json.hpp>)
endif()
add_dependencies(tests tool)
if(TARGET shim)
  add_dependencies(tests shim)
endif()

include(GoogleTest)
gtest_discover_tests(tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
