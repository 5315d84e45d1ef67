// Connect the form to the choice of a wheel, and show the answer. All text from a wheel is set as text, never as HTML.
//
// `data` is written by index/people_page.py. `data.projects` has each project's "offers": its wheels, the best first,
// each with what it `needs` of a machine, and the titled texts (`facts`) to show under the command. `data.tables` is
// cuwheel's knowledge of GPU models, of the oldest driver for each CUDA major, and of torch's builds.
//
// `choose`, `listInstallArguments`, `oldestDriver`, `quoteForShell` and NO_CUDA, the choice of a wheel for the CPU, are
// from choice.js. `readPasted` is from pasted.js, and reads pasted output of nvidia-smi, pip and python.

const UNKNOWN_GLIBC = 0; // the form does not ask for it, and this value rules no wheel out
const data = JSON.parse(document.getElementById("data").textContent);
const fields = document.getElementById("chooser").elements;
const byId = (id) => document.getElementById(id);
let pasted = {}; // what the pasted text says of the machine

function currentProject() {
  return data.projects.find((project) => project.name === fields.project.value);
}

/** Select a value, and add it to the list if it is not there. */
function select(field, value, text = value) {
  if (![...field.options].some((option) => option.value === value)) {
    field.add(new Option(text, value));
  }
  field.value = value;
}

/** Fill the lists for the chosen project. */
function showProject() {
  const project = currentProject();
  for (const [name, options] of Object.entries(project.options)) {
    fields[name].replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  }
  const isBrowsersSystem = (system) => navigator.userAgent.includes(system.split(" ")[0]);
  fields.system.value = project.systems.find(isBrowsersSystem) ?? project.systems[0];
  fields.python.value = project.default_python;
  fields.torch.closest("label").hidden = !project.uses_torch;
  byId("cuda-title").textContent = project.uses_torch ? "CUDA of torch" : "CUDA";
  showPasted();
}

/** Set the fields that the pasted text gives, and say which they are. */
function showPasted() {
  pasted = readPasted(fields.pasted.value, data.tables);
  const understood = [];
  const take = (field, value, text, prefix = "") => {
    if (value) {
      select(field, value, text);
      understood.push(prefix + field.selectedOptions[0].text.split(":")[0]);
    }
  };
  take(fields.system, pasted.system);
  take(fields.python, pasted.python, pasted.python, "Python ");
  if (currentProject().uses_torch) {
    take(fields.torch, pasted.torch, pasted.torch, "torch ");
    take(fields.cuda, pasted.cuda, pasted.cuda, "CUDA ");
  }
  take(fields.gpu, pasted.gpus?.join(" "), pasted.gpus?.join(" and "));
  take(fields.driver, pasted.driver?.toString(), pasted.driver, "driver ");

  let message = "";
  if (understood.length > 0) {
    message = `Found: ${understood.join(", ")}.`;
    message += pasted.python ? "" : " Choose your Python above.";
  } else if (fields.pasted.value.trim()) {
    message = "Nothing in this text names a GPU, a driver, a Python or a torch.";
  }
  byId("understood").textContent = message;
}

function readMachine() {
  return {
    system: fields.system.value,
    python: fields.python.value,
    glibc: UNKNOWN_GLIBC,
    torch: fields.torch.value,
    // Whether the chosen build of torch is installed already, by the pasted text.
    has_torch: fields.torch.value === pasted.torch && fields.cuda.value === pasted.cuda,
    cuda: fields.cuda.value,
    gpus: fields.gpu.value.split(" ").filter(Boolean),
    driver: Number(fields.driver.value),
  };
}

/** Return a warning if the wheel is for the CPU and the user wanted CUDA, or if it is not of the newest version. */
function explainCompromise(offer, machine) {
  const offers = currentProject().offers;
  const withCuda = offers.filter((other) => other.needs.cuda);
  if (!offer.needs.cuda && withCuda.length > 0 && machine.cuda !== NO_CUDA) {
    return `This wheel does not use the GPU. ${choose(withCuda, machine, data.tables).problem}`;
  }
  const [newest, chosen] = [offers[0], offer].map(({ version }) => version.split("+")[0]);
  if (offer.needs.cuda && chosen !== newest) {
    return `This is version ${chosen}, since ${newest} has no wheel for this machine.`;
  }
  return "";
}

function showAnswer() {
  const machine = readMachine();
  const { offer, problem } = choose(currentProject().offers, machine, data.tables);
  byId("problem").textContent = problem || explainCompromise(offer, machine);
  byId("answer").hidden = !offer;
  byId("copy").textContent = "Copy";
  if (!offer) {
    byId("command").textContent = "";
    return;
  }
  const forUv = fields.installer.value === "uv";
  const words = listInstallArguments(offer, machine, data.tables, { indexUrl: new URL(".", location).href, forUv });
  byId("command").textContent = forUv ? "uv pip install" : "pip install";
  for (const word of words) {
    const span = document.createElement("span");
    span.textContent = quoteForShell(word, machine.system);
    byId("command").append(" ", span);
  }

  byId("facts").replaceChildren();
  const facts = new Map([["Wheel", offer.filename], ...offer.facts]);
  if (facts.has("Driver") && (machine.gpus.length > 0 || machine.cuda)) {
    facts.set("Driver", `${oldestDriver(offer, machine, data.tables)}+`); // a newer GPU or CUDA may need a newer one
  }
  for (const [title, text] of facts) {
    const fact = byId("facts").appendChild(document.createElement("div"));
    fact.appendChild(document.createElement("dt")).textContent = title;
    fact.appendChild(document.createElement("dd")).textContent = text;
  }
}

async function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    byId("copy").textContent = "Press Ctrl+C"; // a page without HTTPS may not write to the clipboard
  }
}

if (data.projects.length > 0) {
  fields.project.replaceChildren(...data.projects.map((project) => new Option(project.name)));
  fields.project.closest("label").hidden = data.projects.length === 1;
  fields.project.addEventListener("input", showProject);
  fields.pasted.addEventListener("input", showPasted);
  byId("chooser").addEventListener("input", showAnswer);
  byId("copy").addEventListener("click", copyCommand);
  showProject();
  showAnswer();
  byId("chooser").hidden = false;
}
