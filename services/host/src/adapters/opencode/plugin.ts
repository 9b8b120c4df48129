// goalpost's plugin for opencode. `goalpost install opencode` overwrites this file.
//
// It only relays: what a goal is, and what to do next, is decided by the goalpost program.

import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Hooks, PluginInput, ToolDefinition } from "@opencode-ai/plugin";

interface Settings {
  tools: { name: string; description: string; input_schema: { properties: object } }[];
  /** The agent that answers verifications. */
  verifier: string;
  /** When installed: the goalpost program. */
  program?: string;
  /** Under `goalpost run`: where it listens, and the variables that the agent's shell must not get. */
  socket?: string;
  hidden?: string[];
}

/** How the SDK reaches its server: in a terminal UI by a function, since there is no port. */
interface Transport {
  baseUrl: string;
  headers: Headers;
  fetch(request: Request): Promise<Response>;
}

declare const settings: Settings;
declare const Bun: {
  serve(options: { unix: string; idleTimeout: number; fetch(request: Request): Promise<Response> }): {
    stop(closeConnections: boolean): void;
  };
};

/** The agent waits for these calls, so a host that hangs must not hold it for long. */
const QUICK_MS = 3_000;
const WAKE_MS = 20_000;
const SLOW_MS = 90_000;
const TOAST_MS = 15_000;

/** A `goalpost host` that this plugin started, or one that was there. */
interface Host {
  socket(): Promise<string>;
  stop(): void;
}

/** The host's own answer, rather than its absence. */
class Refusal extends Error {}

const hostEnvironment = { ...process.env };

function ownHost(program: string, { client, directory }: PluginInput): Host {
  const transport = (client as unknown as { _client: { getConfig(): Transport } })._client.getConfig();
  let running: Promise<string> | undefined;
  let stop = () => {};

  async function relay(request: Request): Promise<Response> {
    const { pathname, search } = new URL(request.url);
    const body = (await request.text()) || null;
    const init = { method: request.method, headers: transport.headers, body, signal: request.signal };
    return transport.fetch(new Request(new URL(pathname + search, transport.baseUrl), init));
  }

  function start(resolve: (socket: string) => void, reject: (error: Error) => void): void {
    const folder = mkdtempSync(join(tmpdir(), "goalpost-"));
    const server = Bun.serve({ unix: join(folder, "opencode.sock"), idleTimeout: 0, fetch: relay });
    // It ends when its input closes, and being detached it has time to report that the terminal was closed.
    const child = spawn(program, ["host", "--plugin-folder", folder], {
      cwd: directory,
      env: hostEnvironment,
      detached: true,
    });
    let complaint = "the goalpost program ended";
    const end = () => {
      running = undefined;
      server.stop(true);
      rmSync(folder, { recursive: true, force: true });
      reject(new Error(complaint));
    };
    child.stderr.on("data", (text: Buffer) => {
      complaint = text.toString().trim();
    });
    child.on("error", () => {
      complaint = `cannot start ${program}; run \`goalpost install opencode\` again`;
      end();
    });
    child.on("close", end);
    child.stdout.once("data", () => resolve(join(folder, "host.sock")));
    stop = () => child.stdin.destroy();
  }

  return {
    socket() {
      running ??= new Promise(start);
      return running;
    },
    stop: () => stop(),
  };
}

function findHost(input: PluginInput): Host {
  const socket = settings.socket ?? process.env.OPENCODE_GOALPOST_SOCKET;
  return socket ? { socket: async () => socket, stop() {} } : ownHost(settings.program ?? "goalpost", input);
}

export async function Goalpost(input: PluginInput): Promise<Hooks> {
  // `goalpost run` brings a copy of its own.
  if (!settings.socket && process.env.OPENCODE_GOALPOST_RUN) return {};
  for (const name of Object.keys(process.env)) {
    if (name.startsWith("GOALPOST_")) Reflect.deleteProperty(process.env, name);
  }
  const host = findHost(input);
  const verifierPrompts = new Map<string, string>();
  const loop = { template: "$999", description: "Repeat work when idle, or: list, pause, resume, now, stop, help" };
  let ownsLoop = false;

  async function call(session: string, route: string, patienceMs: number, body = ""): Promise<string> {
    const request = { method: "POST", body, unix: await host.socket(), signal: AbortSignal.timeout(patienceMs) };
    const response = await fetch(`http://goalpost/${session}/${route}`, request).catch(() => {
      throw new Error("`goalpost host` is out of reach");
    });
    const text = await response.text();
    if (!response.ok) throw new Refusal(text);
    return text;
  }

  async function toast(message: string, variant: "info" | "error"): Promise<void> {
    await input.client.tui.showToast({ body: { title: "goalpost", message, variant, duration: TOAST_MS } });
  }

  const tools = settings.tools.map(({ name, description, input_schema }): [string, ToolDefinition] => [
    name,
    {
      description,
      args: input_schema.properties as ToolDefinition["args"],
      execute: (args, { sessionID }) => call(sessionID, `tools/${name}`, SLOW_MS, JSON.stringify(args)),
    },
  ]);

  return {
    tool: Object.fromEntries(tools),

    // opencode makes every argument required unless it is given the whole schema.
    async "tool.definition"({ toolID }, output) {
      const tool = settings.tools.find(({ name }) => name === toolID);
      if (tool) Object.assign(output, { jsonSchema: tool.input_schema });
    },

    async config(config) {
      const verifier = { mode: "primary", hidden: true, permission: { "*": "deny" } };
      config.agent = Object.assign(config.agent ?? {}, { [settings.verifier]: verifier });
      // A placeholder that is never filled keeps opencode from running the !`commands` in an objective.
      const goal = { template: "$999", description: "Set a goal, or: status, pause, resume, edit, clear, done, help" };
      if (settings.socket) return;
      // Another plugin's /loop is left alone.
      config.command = { loop, ...config.command, goal };
      ownsLoop = config.command.loop?.description === loop.description;
    },

    async "command.execute.before"({ command, arguments: words }, { parts }) {
      if ((command !== "goal" && !(command === "loop" && ownsLoop)) || settings.socket) return;
      parts.splice(0, parts.length, { type: "text", text: "", metadata: { goalpost: words, command } } as never);
    },

    // By now opencode has noted the mode and the model that the person chose, which the rounds then use.
    async "chat.message"({ sessionID, agent }, { message, parts }) {
      if (agent === settings.verifier) {
        verifierPrompts.set(sessionID, message.system ?? "");
        return;
      }
      const words = parts[0]?.type === "text" ? parts[0].metadata?.goalpost : undefined;
      const complain = (error: Error) => toast(error.message, "error");
      if (typeof words !== "string") {
        // Without goalpost the agent still works. The host objects only if that leaves a goal unserved.
        await call(sessionID, "wake", WAKE_MS).catch(async (error) => {
          if (error instanceof Refusal) await complain(error);
        });
        return;
      }
      const isLoop = parts[0]?.type === "text" && parts[0].metadata?.command === "loop";
      await call(sessionID, isLoop ? "loop" : "command", SLOW_MS, words).then((text) => toast(text, "info"), complain);
      // Nothing else keeps a command from the model.
      throw new Error(`goalpost has handled ${isLoop ? "/loop" : "/goal"}`);
    },

    // This hides the tools from one request, and leaves the session's permissions alone.
    async "chat.params"({ sessionID, message }) {
      if ((await call(sessionID, "has-goal", QUICK_MS).catch(() => "false")) === "true") return;
      message.tools = { ...message.tools, ...Object.fromEntries(tools.map(([name]) => [name, false])) };
    },

    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      const prompt = verifierPrompts.get(sessionID ?? "");
      if (prompt !== undefined) system.splice(0, system.length, prompt);
    },

    async "shell.env"(_, { env }) {
      for (const name of settings.hidden ?? []) env[name] = "";
    },

    async event({ event }) {
      if (event.type === "session.deleted") verifierPrompts.delete(event.properties.info.id);
    },

    async dispose() {
      host.stop();
    },
  };
}
