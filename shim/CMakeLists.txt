file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(shim SHARED ${sources} trampolines_${CMAKE_SYSTEM_PROCESSOR}.S)
set_source_files_properties(hooks.cpp runtime/loader_lock.cpp
                            PROPERTIES  COMPILE_OPTIONS "-fno-exceptions;-fasynchronous-unwind-tables")
set_target_properties(shim PROPERTIES OUTPUT_NAME torchguard LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(shim PRIVATE torchguard_loader torchguard_policy torchguard_trace with_valgrind dl)

# Whatever a preload links is loaded first and wins by SONAME, so the C++ runtime is linked in and hidden.
# Binding at once keeps the lazy resolver, with its large frame, off small stacks and out of signal handlers.
# Unused code in libstdc++ names two functions of libm, which would otherwise be loaded into every process.
target_link_options(shim PRIVATE -static-libstdc++ -static-libgcc LINKER:--wrap=fegetround,--wrap=fesetround,--wrap=ceil
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--as-needed,-z,now,-z,relro,-z,nodelete,-z,defs)
