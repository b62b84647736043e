# Add this line to your own config, or lay this file over it: mini -c mini.yaml -c dost.yaml
model:
  model_class: dost_plugin.hosts.mini_swe_agent.Model
