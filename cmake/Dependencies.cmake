# Third-party code. The shim uses headers only, so that it needs nothing but glibc at run time.

function(torchguard_missing what package)
  message(FATAL_ERROR "${what} was not found. On Debian, it is in ${package}, and this installs all that the build needs:\n"
                      "  ${PROJECT_SOURCE_DIR}/scripts/install-packages build")
endfunction()

function(torchguard_headers target header package)
  find_path(${target}_INCLUDE_DIR ${header})
  if(NOT ${target}_INCLUDE_DIR)
    torchguard_missing(${header} ${package})
  endif()
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE_DIR})
  target_compile_definitions(${target} INTERFACE ${ARGN})
endfunction()

# Links the libraries that follow the package name; one that ends in ? is optional.
function(torchguard_archives target package)
  foreach(entry IN LISTS ARGN)
    string(REPLACE "?" "" name ${entry})
    if(TORCHGUARD_STATIC_TOOL)
      find_library(${name}_LIBRARY lib${name}.a)
    else()
      find_library(${name}_LIBRARY ${name})
    endif()
    if(${name}_LIBRARY)
      target_link_libraries(${target} INTERFACE ${${name}_LIBRARY})
    elseif(name STREQUAL entry)
      torchguard_missing("lib${name} (static unless TORCHGUARD_STATIC_TOOL is OFF)" ${package})
    endif()
  endforeach()
endfunction()

# The last definition of fmt and of toml++ keeps iostreams and locales, and their start-up cost, out of the shim.
torchguard_headers(with_fmt fmt/format.h libfmt-dev FMT_HEADER_ONLY FMT_STATIC_THOUSANDS_SEPARATOR=44)
torchguard_headers(with_spdlog spdlog/logger.h libspdlog-dev SPDLOG_FMT_EXTERNAL SPDLOG_NO_TLS SPDLOG_NO_THREAD_ID)
target_link_libraries(with_spdlog INTERFACE with_fmt)
torchguard_headers(with_toml toml++/toml.h libtomlplusplus-dev
                   TOML_HEADER_ONLY=0 TOML_EXCEPTIONS=0 TOML_ENABLE_FORMATTERS=0 TOML_FLOAT_CHARCONV=1)

if(shim IN_LIST TORCHGUARD_PARTS)
  torchguard_headers(with_valgrind valgrind/valgrind.h valgrind)  # a few no-op instructions that valgrind reads
endif()

if(tool IN_LIST TORCHGUARD_PARTS)
  torchguard_headers(with_cli11 CLI/CLI.hpp libcli11-dev)
  torchguard_headers(with_json rapidjson/document.h rapidjson-dev)
  torchguard_headers(with_zlib zlib.h zlib1g-dev)
  torchguard_archives(with_zlib zlib1g-dev z)
  torchguard_headers(with_nettle nettle/sha2.h nettle-dev)
  torchguard_archives(with_nettle nettle-dev nettle)
  torchguard_headers(with_elfutils elfutils/libdwfl.h libdw-dev)
  torchguard_archives(with_elfutils libdw-dev dw elf z lzma? bz2? zstd?)
  torchguard_headers(with_unwind libunwind.h libunwind-dev)
  if(TORCHGUARD_STATIC_TOOL)
    # libunwind.a also defines _Unwind_*, and must not be the one that C++ exceptions get.
    target_link_libraries(with_unwind INTERFACE gcc_eh)
  endif()
  torchguard_archives(with_unwind libunwind-dev unwind-${CMAKE_SYSTEM_PROCESSOR} unwind lzma? z)
endif()
