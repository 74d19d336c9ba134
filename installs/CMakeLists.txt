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

torchguard_library(installs USES torchguard_base)
