torchguard_library(loader USES torchguard_base)
