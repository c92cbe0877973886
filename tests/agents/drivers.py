"""For each agent: how a user would set it up and prompt it, and how its model calls its tools."""

import json

from tests.agents.programs import package_folder
from tests.agents.script import Tool

KEY = "dummy-key"


class Driver:
    subagents_ending = ()
    """The calls with which a subagent must end."""

    def read(self, path):
        return self.shell(f"cat {path}")


class Claude(Driver):
    name, rule_file = "claude", "CLAUDE.md"

    def configure(self, sandbox, url, window):
        """Writes the agent's own settings: the provider at `url`, and a model with that window where it can be told."""
        sandbox.write(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": url}}))
        sandbox.environment |= {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def command(self, prompt, resume=False):
        """Allows the shell and subagents, and says nothing about the recall tools."""
        return ["claude", "--allowedTools", "Bash,Agent", *["--continue"] * resume, "-p", prompt]

    def shell(self, command):
        return Tool("Bash", {"command": command})

    def subagent(self, prompt):
        return [Tool("Agent", {"description": "Look", "prompt": prompt, "run_in_background": False})]

    def recall(self, query):
        return Tool("mcp__sidecar__recall_search", {"query": query})


class Codex(Driver):
    name, rule_file = "codex", "AGENTS.md"

    def configure(self, sandbox, url, window):
        provider = f'name = "Local"\nbase_url = "{url}/v1"\nenv_key = "LOCAL_KEY"\nwire_api = "responses"'
        settings = f'model_provider = "local"\nmodel_context_window = {window}\nsandbox_mode = "danger-full-access"'
        sandbox.write(".codex/config.toml", f"{settings}\n[model_providers.local]\n{provider}\n")
        sandbox.environment["LOCAL_KEY"] = KEY

    def command(self, prompt, resume=False):
        return ["codex", "exec", *["resume", "--last"] * resume, prompt]

    def shell(self, command):
        return Tool("exec", f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)")

    def subagent(self, prompt):
        spawn = Tool("spawn_agent", {"task_name": "look", "message": prompt}, "collaboration")
        return [spawn, Tool("wait_agent", {"timeout_ms": 60_000}, "collaboration")]

    def recall(self, query):
        return Tool("exec", f"text(await tools.mcp__sidecar__recall_search({json.dumps({'query': query})}))")


class Gemini(Driver):
    name, rule_file = "gemini", "GEMINI.md"
    subagents_ending = (Tool("complete_task", {"result": {"response": "Counted."}}),)

    def configure(self, sandbox, url, window):
        """As by default, a small model chooses the model. The script's long remarks would pass for a loop."""
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"disableLoopDetection": True},
        }
        allowed = '[[rule]]\ntoolName = ["run_shell_command", "invoke_agent"]\ndecision = "allow"\npriority = 1\n'
        sandbox.write(".gemini/policies/allowed.toml", allowed)
        sandbox.write(".gemini/settings.json", json.dumps(settings))
        sandbox.write(".gemini/trustedFolders.json", json.dumps({str(sandbox.project): "TRUST_FOLDER"}))
        sandbox.write(".gemini/.env", f"GEMINI_API_KEY={KEY}\nGOOGLE_GEMINI_BASE_URL={url}\n")

    def command(self, prompt, resume=False):
        return ["gemini", *["--resume", "latest"] * resume, "-p", prompt]

    def shell(self, command):
        return Tool("run_shell_command", {"command": command})

    def subagent(self, prompt):
        return [Tool("invoke_agent", {"agent_name": "generalist", "prompt": prompt})]

    def recall(self, query):
        return Tool("mcp_sidecar_recall_search", {"query": query})


class Opencode(Driver):
    name, rule_file = "opencode", "AGENTS.md"

    def configure(self, sandbox, url, window):
        models = {"claude-sonnet-4-5": {"limit": {"context": window, "output": 4096}}}
        providers = {"anthropic": {"options": {"baseURL": f"{url}/v1"}, "models": models}}
        settings = {"$schema": "https://opencode.ai/config.json", "model": "anthropic/claude-sonnet-4-5"}
        sandbox.write(".config/opencode/opencode.json", json.dumps(settings | {"provider": providers}))
        offline = dict.fromkeys(("OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"), "1")
        sandbox.environment |= offline | {"ANTHROPIC_API_KEY": KEY}

    def command(self, prompt, resume=False):
        return ["opencode", "run", *["--continue"] * resume, prompt]

    def shell(self, command):
        return Tool("bash", {"command": command})

    def subagent(self, prompt):
        return [Tool("task", {"description": "Look", "prompt": prompt, "subagent_type": "general"})]

    def recall(self, query):
        return Tool("sidecar_recall_search", {"query": query})


class Pi(Driver):
    name, rule_file = "pi", "AGENTS.md"

    def configure(self, sandbox, url, window):
        models = [{"id": "scripted", "contextWindow": window, "maxTokens": 4096}]
        provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY, "models": models}
        sandbox.write(".pi/agent/models.json", json.dumps({"providers": {"local": provider}}))
        sandbox.write(".pi/agent/agents/looker.md", "---\nname: looker\ndescription: Looks.\n---\nLook around.\n")
        sandbox.environment["PI_OFFLINE"] = "1"

    def command(self, prompt, resume=False):
        """pi has subagents only through an extension, which starts another pi."""
        extension = package_folder("pi") / "examples/extensions/subagent/index.ts"
        return ["pi", "--model", "local/scripted", "-e", extension, *["--continue"] * resume, "-p", prompt]

    def shell(self, command):
        return Tool("bash", {"command": command})

    def subagent(self, prompt):
        return [Tool("subagent", {"agent": "looker", "task": prompt})]

    def recall(self, query):
        return Tool("mcp__sidecar__recall_search", {"query": query})


class Qwen(Driver):
    name, rule_file = "qwen", "QWEN.md"

    def configure(self, sandbox, url, window):
        """Qwen Code keeps 33,000 tokens of its window free, so it is told of a larger one."""
        model = {"id": "qwen3-coder-plus", "baseUrl": f"{url}/v1", "envKey": "LOCAL_KEY"}
        settings = {
            "$version": 4,
            "modelProviders": {"openai": [model | {"generationConfig": {"contextWindowSize": 2 * window}}]},
            "model": {"name": model["id"]},
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        sandbox.write(".qwen/settings.json", json.dumps(settings))
        sandbox.write(".qwen/.env", f"LOCAL_KEY={KEY}\n")

    def command(self, prompt, resume=False):
        allowed = "--allowed-tools", "run_shell_command,agent"
        return ["qwen", "--approval-mode", "default", *allowed, *["--continue"] * resume, "-p", prompt]

    def shell(self, command):
        return Tool("run_shell_command", {"command": command})

    def read(self, path):
        """Its shell tool sometimes loses the output of a quick command."""
        return Tool("read_file", {"file_path": str(path)})

    def subagent(self, prompt):
        task = {"description": "Look", "prompt": prompt, "subagent_type": "general-purpose"}
        return [Tool("agent", task | {"run_in_background": False})]

    def recall(self, query):
        return Tool("mcp__sidecar__recall_search", {"query": query})


DRIVERS = {driver.name: driver for driver in (Claude(), Codex(), Gemini(), Opencode(), Pi(), Qwen())}
