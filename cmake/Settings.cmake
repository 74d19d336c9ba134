# Compiler settings, and the helper that makes one target of each folder.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_SKIP_RPATH ON)

# Most of the compile time is headers, so each folder is compiled as one unit unless told otherwise.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
add_compile_definitions(TORCHGUARD_VERSION="${PROJECT_VERSION}")
# GCC 12 reports -Wrestrict inside std::string's own operator+.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict> $<$<BOOL:${TORCHGUARD_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections LINKER:-z,noexecstack)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_compile_options(-mbranch-protection=standard)
  add_link_options(LINKER:-z,max-page-size=65536)
else()
  add_compile_options(-fcf-protection=full)
endif()
if(TORCHGUARD_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(TORCHGUARD_SANITIZE)
  add_compile_options(-fsanitize=${TORCHGUARD_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TORCHGUARD_SANITIZE})
  set(TORCHGUARD_STATIC_TOOL OFF)
endif()

# A folder links only the folders below it, so a dependency in the wrong direction fails to link.
# Without SOURCES, it is made of every .cpp file below the folder.
function(torchguard_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  if(NOT ARG_SOURCES)
    file(GLOB_RECURSE ARG_SOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
    list(REMOVE_ITEM ARG_SOURCES main.cpp)
  endif()
  add_library(torchguard_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(torchguard_${name} PUBLIC ${ARG_USES})
  # Only those that every file has through base/text.hpp, so that no missing #include is hidden.
  if(NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(torchguard_${name} PRIVATE <algorithm> <map> <string> <vector>)
  endif()
endfunction()

# Writes files as a list of {"name", R"(text)"} initialisers, for #include.
function(torchguard_embed output)
  set(text "")
  foreach(file IN LISTS ARGN)
    get_filename_component(name ${file} NAME_WE)
    file(READ ${file} content)
    string(APPEND text "{\"${name}\", R\"embedded(${content})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  file(WRITE ${PROJECT_BINARY_DIR}/generated/${output}.new "${text}")
  configure_file(${PROJECT_BINARY_DIR}/generated/${output}.new ${PROJECT_BINARY_DIR}/generated/${output} COPYONLY)
endfunction()
