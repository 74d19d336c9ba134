torchguard_embed(cli/embedded_files.inc doctor_probe.py report.html)
torchguard_library(cli
  SOURCES
    # Shared parts
    aftermath.cpp attempt.cpp audit.cpp child.cpp inventory.cpp load_tree.cpp logs.cpp output.cpp redact.cpp
    render_html.cpp render_markdown.cpp setup.cpp summary.cpp
    # Commands
    check.cpp diff.cpp diff_ranks.cpp diff_runs.cpp doctor.cpp env.cpp explain.cpp libs.cpp policy_check.cpp
    policy_init.cpp policy_show.cpp report.cpp run.cpp symbols.cpp timeline.cpp why.cpp why_library.cpp why_symbol.cpp
  USES torchguard_diagnose pthread)
target_compile_definitions(torchguard_cli PRIVATE TORCHGUARD_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

add_executable(tool main.cpp)
set_target_properties(tool PROPERTIES OUTPUT_NAME torchguard RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(tool PRIVATE torchguard_cli with_cli11)
if(TORCHGUARD_STATIC_TOOL)
  target_compile_definitions(tool PRIVATE TORCHGUARD_STATIC)
  target_link_options(tool PRIVATE -static LINKER:--wrap=dlopen)
endif()
