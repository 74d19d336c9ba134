torchguard_library(trace SOURCES console.cpp finding_text.cpp json.cpp log_files.cpp USES torchguard_base with_spdlog)

# The shim only writes.
if(tool IN_LIST TORCHGUARD_PARTS)
  torchguard_library(trace_reader SOURCES log.cpp reader.cpp USES torchguard_trace with_json with_zlib)
endif()
