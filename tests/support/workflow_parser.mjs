// Parse actions and workflows with GitHub's own parser, and print the errors of each file as a JSON object.
// Usage: node workflow_parser.mjs PACKAGE_FOLDER REPOSITORY FILE...
// A workflow that a file calls is read from REPOSITORY, so that the call's inputs and secrets are checked too.

import { readFileSync } from "node:fs";
import { register } from "node:module";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";

// The package is made for bundlers. It imports its schemas without the attribute that Node asks for.
const importJson = `
  export function load(url, context, next) {
    const importAttributes = url.endsWith(".json") ? { type: "json" } : context.importAttributes;
    return next(url, { ...context, importAttributes });
  }`;
register(`data:text/javascript,${encodeURIComponent(importJson)}`);

const [packageFolder, repository, ...paths] = process.argv.slice(2);
const workflows = await import(pathToFileURL(join(packageFolder, "dist/index.js")));
const actions = await import(pathToFileURL(join(packageFolder, "dist/actions/index.js")));
const trace = new workflows.NoOperationTraceWriter();

function read(path) {
  return { name: path, content: readFileSync(path, "utf8") };
}

function parseAction(path) {
  const { context, value } = actions.parseAction(read(path), trace);
  actions.convertActionTemplate(context, value);
  return context;
}

async function parseWorkflow(path) {
  const { context, value } = workflows.parseWorkflow(read(path), trace);
  const provider = { getFileContent: async (reference) => read(join(repository, reference.path)) };
  await workflows.convertWorkflowTemplate(context, value, provider, { fetchReusableWorkflowDepth: 1 });
  return context;
}

const errors = {};
for (const path of paths) {
  const context = basename(path) === "action.yml" ? parseAction(path) : await parseWorkflow(path);
  errors[path] = context.errors.getErrors().map((error) => error.message);
}
console.log(JSON.stringify(errors));
