// Decode a JSON Lines file with the official Anchor client. Prints events and CPU seconds.
const fs = require("node:fs");
const { BorshCoder, EventParser, web3 } = require("@anchor-lang/core");

const [idlPath, path] = process.argv.slice(2);
const idl = JSON.parse(fs.readFileSync(idlPath, "utf8"));
const parser = new EventParser(new web3.PublicKey(idl.address), new BorshCoder(idl));
const began = process.cpuUsage();
let events = 0;
for (const line of fs.readFileSync(path, "utf8").split("\n")) {
  if (!line) continue;
  const { meta } = JSON.parse(line);
  if (meta.err === null) events += [...parser.parseLogs(meta.logMessages)].length;
}
const { user, system } = process.cpuUsage(began);
console.log(events, (user + system) / 1e6);
