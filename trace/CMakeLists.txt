torchguard_library(trace SOURCES console.cpp finding_text.cpp handover.cpp json.cpp lines.cpp log_files.cpp planned.cpp
                   pruning.cpp records.cpp USES torchguard_installs torchguard_loader with_spdlog)

# The shim only writes.
if(tool IN_LIST TORCHGUARD_PARTS)
  torchguard_library(trace_reader SOURCES fingerprint.cpp log.cpp reader.cpp USES torchguard_trace with_json with_zlib)
  if(TORCHGUARD_SANITIZE)  # RapidJSON 1.1 adds to a null pointer, only to compare the sum
    target_compile_options(torchguard_trace_reader PRIVATE -fno-sanitize=pointer-overflow)
  endif()
endif()
