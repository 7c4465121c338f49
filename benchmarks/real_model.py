"""Run a one-task plan on a small real model, to see the gates hold against replies that nobody scripted.

    llama-server -m MODEL.gguf --jinja -c 16384 -np 1 --reasoning off --port 8099
    python benchmarks/real_model.py http://127.0.0.1:8099/v1 [--major 1] [--minutes 20]

The model may well fail the task. The run must end, say so, and land nothing that is red or unreviewed.
The server must return tool calls as such. SmolLM3's own chat template does not give them, so pass one in the style of
Qwen2.5's with --chat-template-file.
"""

import argparse
import json
import os

from benchmarks.stage import ORCHESTRATE, measure, stage

PLAN = """\
# A constant

### Task 1: One

**Files:** Create `one.py`

Write a file one.py that holds the single line `ONE = 1`.
"""


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("url")
    parser.add_argument("--major", default="1", choices="12")
    parser.add_argument("--minutes", type=float, default=20, help="for one dispatch")
    options = parser.parse_args()
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "models": {"small": {"limit": {"context": 16384, "output": 400}}},
        "options": {"baseURL": options.url, "apiKey": "none"},
    }
    with stage(options.major) as world:
        config = {"enabled_providers": ["local"], "model": "local/small", "provider": {"local": provider}}
        os.environ["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
        limits = {"turns": 6, "minutes": options.minutes, "silence_minutes": options.minutes}
        world.configure(models={}, jobs=1, limits=limits)
        world.write({".skillful/my-plan.md": PLAN})
        done = measure([ORCHESTRATE, "start", "--plan", ".skillful/my-plan.md", "--yes"], world.root)
        print(done.output, world.run("log", "1", "--full"), sep="\n")
        print(f"Exit {done.code} after {done.wall / 60:.1f} minutes")
        print(f"Tasks {world.tasks()}; files {sorted(world.landed_files())}")


if __name__ == "__main__":
    main()
