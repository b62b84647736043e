from dost_plugin.settings import paths
from dost_plugin.settings.files import user_file
from tests.support.live import ScriptedAgent, dost
from tests.support.redis_server import RedisServer


def test_the_commands_use_the_store_that_the_settings_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with RedisServer(tmp_path) as redis:
        user_file().parent.mkdir(parents=True)
        user_file().write_text(f"store: {redis.url}")
        host = ScriptedAgent()
        host.compressed()
        dost("restore", "m2")
        assert "alpha_77" in host.read("more")
        assert "def beta_77" in dost("recall", "beta_77")
        monkeypatch.setenv("DOST_DISABLED", "1")
        dost("forget")
        assert "no request" in dost("context", fails=True)
    assert not (paths.home() / "store").exists()
