# The readers of Python text need nothing else of the tool, whose libraries take long to compile.
set(world ${PROJECT_SOURCE_DIR}/tool/world)
add_executable(fuzz_readers fuzz_readers.cpp ${world}/python_text.cpp ${world}/reach.cpp)
target_link_libraries(fuzz_readers PRIVATE torchguard_loader torchguard_packages torchguard_policy torchguard_trace_reader)
target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
