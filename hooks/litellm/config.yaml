# Add this to the LiteLLM proxy's config. With several workers, also set `store: redis://...` in
# DOST's own settings.
litellm_settings:
  callbacks: [dost_plugin.hosts.litellm.proxy.callback]
