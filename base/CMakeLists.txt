torchguard_library(base SOURCES files.cpp paths.cpp text.cpp)
