torchguard_embed(tool/embedded_files.inc fix_search/import_first.py fix_search/imports_of.py fix_search/probe.py apply/hook.py apply/layout.py
                 repair/unpack.py report/report.html)
torchguard_embed(tool/manual_files.inc manual/errors.toml ${PROJECT_SOURCE_DIR}/docs/findings.md)

# Each folder may use only those before it. scripts/check-includes reads this list.
set(TOOL_FOLDERS common launch world process diagnose report manual apply scan logs activation policy_commands fix_search staging doctor repair cli)
set(below torchguard_packages torchguard_policy torchguard_trace_reader with_elfutils with_fmt with_unwind pthread)
foreach(folder IN LISTS TOOL_FOLDERS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
  list(REMOVE_ITEM sources cli/main.cpp)
  torchguard_library(${folder} SOURCES ${sources} USES ${below})
  set(below torchguard_${folder})
endforeach()
target_compile_definitions(torchguard_world PRIVATE TORCHGUARD_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

add_executable(tool cli/main.cpp)
set_target_properties(tool PROPERTIES OUTPUT_NAME torchguard RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(tool PRIVATE torchguard_cli with_cli11)
if(TORCHGUARD_STATIC_TOOL)
  target_compile_definitions(tool PRIVATE TORCHGUARD_STATIC)
  target_link_options(tool PRIVATE -static LINKER:--wrap=dlopen)
endif()
