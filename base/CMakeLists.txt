torchguard_library(base)
