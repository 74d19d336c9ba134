torchguard_embed(policy/preset_texts.inc presets/torch.toml presets/cuda-wheels.toml presets/ascend.toml
                 presets/kunpeng.toml presets/jetson.toml)
torchguard_library(policy USES torchguard_trace)
