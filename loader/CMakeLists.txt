torchguard_library(loader
  SOURCES cache.cpp elf_info.cpp error_text.cpp image.cpp linkage.cpp object.cpp platform.cpp prediction.cpp
          probe.cpp search.cpp symbols.cpp
  USES torchguard_base)
