// Read what a user has pasted: the output of nvidia-smi, `pip list` or `pip freeze`, and `python -V`, in any order.
//
// `tables` has cuwheel's knowledge of GPUs and torch. The "CUDA Version" of nvidia-smi is the newest that the driver
// supports, and not one that is installed, so it is not read.
//
// Each of `tables.gpus` has an architecture and `products`, a regular expression for the names of its cards. Each of
// `tables.torch` has `pypi`, the CUDA release of its build on PyPI. A label is a local version, such as +cu128.

/** Return the fields of a machine that a text gives. Those that it does not give are absent. */
function readPasted(text, tables) {
  text = text.normalize("NFKC"); // a copy from a notebook or a web page may have no-break spaces
  const found = {};
  const system = findSystem(text);
  if (system) {
    found.system = system;
  }
  const python = text.match(/\bPython (?:version: )?(3\.\d+)/i);
  if (python) {
    found.python = python[1] + (/free-threading/.test(text) ? "t" : "");
  }
  const driver = text.match(/(?:Driver Version\s*:|NVIDIA-SMI)\s*(\d{3})\./i);
  if (driver) {
    found.driver = Number(driver[1]);
  }
  const gpus = findGpus(text, tables);
  if (gpus.length > 0) {
    found.gpus = gpus;
  }
  const torch = findPackage(text, "torch");
  if (torch) {
    found.torch = numbersOf(torch).slice(0, 2).join(".");
    found.cuda = findCudaOfTorch(text, torch, system, tables.torch[found.torch]);
  }
  return found;
}

function findSystem(text) {
  if (/Driver-Model|\b(WDDM|TCC)\b/.test(text)) {
    return "Windows x86-64";
  }
  if (/\b(aarch64|GH200|GB[23]00|GB10)\b/.test(text)) {
    return "Linux aarch64"; // these GPUs come with an Arm processor
  }
  if (/Persistence-M/.test(text)) {
    return "Linux x86-64";
  }
  return "";
}

/** Return the architectures of the cards in a text. A card follows its maker, as a process may be called t4. */
function findGpus(text, tables) {
  const archs = new Set();
  for (const line of text.toLowerCase().split("\n")) {
    const card = line.match(/\b(?:nvidia|tesla|geforce|quadro|titan) .*/)?.[0].split("|")[0];
    const words = card?.replace(/([rg]tx)(?=\w)/g, "$1 ").match(/[a-z]*\d+[a-z]*|[a-z]+/g) ?? [];
    const gpu = tables.gpus.find(({ products }) => products && new RegExp(`\\b(${products})\\b`).test(words.join(" ")));
    if (gpu) {
      archs.add(gpu.arch);
    }
  }
  return [...archs];
}

/** Return the version of a package whose name matches a regular expression, or "". */
function findPackage(text, name) {
  return text.match(new RegExp(`^\\s*${name}(?:[ \\t]+|==)(\\d+\\.\\d\\S*)`, "im"))?.[1] ?? "";
}

/** Return the CUDA of an installed torch: from its label, as PyPI's build has it, or from the runtime beside it. */
function findCudaOfTorch(text, version, system, torchRelease) {
  const label = version.split("+")[1] ?? "";
  const inLabel = label.match(/^cu(\d\d)(\d+)/);
  if (inLabel) {
    return `${inLabel[1]}.${inLabel[2]}`;
  }
  if (label.startsWith("cpu") || (!label && system.startsWith("Windows"))) {
    return NO_CUDA;
  }
  if (!label && torchRelease) {
    return torchRelease.pypi;
  }
  const runtime = findPackage(text, "nvidia[-_]cuda[-_]runtime(?:[-_]cu\\d+)?");
  return numbersOf(runtime).slice(0, 2).join(".");
}
