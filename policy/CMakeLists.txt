torchguard_embed(policy/preset_texts.inc presets/torch.toml presets/cuda-wheels.toml presets/ascend.toml
                 presets/kunpeng.toml presets/jetson.toml)
torchguard_library(policy
  SOURCES discovery.cpp parse.cpp policy.cpp preload.cpp presets.cpp python.cpp rulebook.cpp variables.cpp
  USES torchguard_base with_toml)
