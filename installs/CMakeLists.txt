# The shim gets only the first table of the catalogue, since it parses that in every process.
file(READ libraries.toml catalogue)
string(FIND "${catalogue}" "\n[guard]\n" start)
string(FIND "${catalogue}" "\n# The shim reads no further." end)
math(EXPR length "${end} - ${start}")
string(SUBSTRING "${catalogue}" ${start} ${length} guard_table)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/guard.toml.new "${guard_table}")
configure_file(${CMAKE_CURRENT_BINARY_DIR}/guard.toml.new ${CMAKE_CURRENT_BINARY_DIR}/guard.toml COPYONLY)
torchguard_embed(installs/guard_table.inc ${CMAKE_CURRENT_BINARY_DIR}/guard.toml)
torchguard_embed(installs/catalogue.inc libraries.toml)
torchguard_embed(installs/devices.inc devices.toml)

torchguard_library(installs SOURCES guard_facts.cpp interpreter.cpp USES torchguard_base)

# The shim knows nothing of packages.
if(tool IN_LIST TORCHGUARD_PARTS)
  torchguard_library(packages SOURCES catalogue.cpp conda.cpp conda_versions.cpp needs.cpp packages.cpp requirements.cpp site.cpp
                     device_code.cpp devices.cpp torch_build.cpp versions.cpp wheel_tags.cpp
                     USES torchguard_installs with_json with_nettle)
  if(TORCHGUARD_SANITIZE)  # as for the log reader
    target_compile_options(torchguard_packages PRIVATE -fno-sanitize=pointer-overflow)
  endif()
endif()
