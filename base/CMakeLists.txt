torchguard_library(base USES with_toml)
