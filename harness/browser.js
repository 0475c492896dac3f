// Runs Chromium for browser.py: a JSON request on each line of input, an answer on each of output.
"use strict";

const readline = require("node:readline");
const { chromium } = require("playwright-core");

const TIMEOUT_MS = 30000;
const tabs = [];

async function newTab(browser, options) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, ...options });
  const tab = { page, requests: [], errors: [] };
  page.setDefaultTimeout(TIMEOUT_MS);
  page.on("request", (request) => tab.requests.push(request.url()));
  page.on("websocket", (socket) => tab.requests.push(socket.url()));
  page.on("pageerror", (error) => tab.errors.push(error.stack || error.message));
  page.on("console", (message) => {
    if (message.type() === "error") tab.errors.push(message.text());
  });
  return tabs.push(tab) - 1;
}

/** Follows steps from a tab. Each is a member's name and, if it is to be called, its arguments. */
async function follow(tab, steps) {
  let value = tab;
  for (const [name, values] of steps) {
    value = values ? await value[name](...values) : value[name];
  }
  return value;
}

async function main() {
  const browser = await chromium.launch({
    executablePath: process.argv[2],
    // Chromium refuses to run as root with its sandbox.
    chromiumSandbox: process.getuid() !== 0,
    args: ["--host-resolver-rules=MAP * ~NOTFOUND"],
  });
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { id, tab, steps, options } = JSON.parse(line);
    const answer = await (steps ? follow(tabs[tab], steps) : newTab(browser, options)).then(
      (value) => ({ value }),
      (error) => ({ error: error.message }),
    );
    console.log(id, JSON.stringify(answer));
  }
  await browser.close();
}

main();
