torchguard_embed(cli/embedded_files.inc commands/doctor/import_first.py commands/doctor/probe.py commands/enable/hook.py commands/enable/layout.py
                 commands/explain/report.html)
torchguard_library(cli USES torchguard_scan pthread)
target_compile_definitions(torchguard_cli PRIVATE TORCHGUARD_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

add_executable(tool main.cpp)
set_target_properties(tool PROPERTIES OUTPUT_NAME torchguard RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(tool PRIVATE torchguard_cli with_cli11)
if(TORCHGUARD_STATIC_TOOL)
  target_compile_definitions(tool PRIVATE TORCHGUARD_STATIC)
  target_link_options(tool PRIVATE -static LINKER:--wrap=dlopen)
endif()
