torchguard_embed(cli/embedded_files.inc doctor/import_first.py doctor/probe.py apply/hook.py apply/layout.py report/report.html)
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources cli/main.cpp)
torchguard_library(cli SOURCES ${sources}
                   USES torchguard_packages torchguard_policy torchguard_trace_reader with_elfutils with_fmt with_unwind pthread)
target_compile_definitions(torchguard_cli PRIVATE TORCHGUARD_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

add_executable(tool cli/main.cpp)
set_target_properties(tool PROPERTIES OUTPUT_NAME torchguard RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(tool PRIVATE torchguard_cli with_cli11)
if(TORCHGUARD_STATIC_TOOL)
  target_compile_definitions(tool PRIVATE TORCHGUARD_STATIC)
  target_link_options(tool PRIVATE -static LINKER:--wrap=dlopen)
endif()
