// Choose the wheel for a machine among one project's offers, and make the command that installs it.
//
// This mirrors listed/choice.py, which `cuwheel doctor` uses, and which describes an offer and a machine. Change both
// together: tests/index/test_choice.py holds them to one table of cases. `tables` has cuwheel's knowledge of GPUs,
// drivers and torch.
//
// An "offer" is a wheel with the systems, Pythons and torches that it is for. Its `rank` is 0 for the best, and its
// `pin` is a text such as `==1.0+cu128`, or empty if it can be installed only by its address. In its `needs`, `gpus`
// gives the oldest driver for each architecture, and `cuda_extras` lists the CUDA majors with an extra like `cu12`.

const NO_CUDA = "cpu";
const SYSTEM_OF_PYPIS_CUDA = "Linux x86-64";
const LOCAL_HOSTS = ["localhost", "127.0.0.1", "[::1]"];
// Distances from the wanted CUDA release, by which an older build wins over an unclear one, and that over a newer.
const UNCLEAR_CUDA = 100;
const NEWER_CUDA = 200;

/** Return "12.8" as [12, 8]. */
function numbersOf(version) {
  return (version.match(/\d+/g) ?? []).map(Number);
}

/** Return a negative number if the first version is the older, and a positive one if it is the newer. */
function compareVersions(first, second) {
  const [firstMajor = 0, firstMinor = 0] = numbersOf(first);
  const [secondMajor = 0, secondMinor = 0] = numbersOf(second);
  return firstMajor - secondMajor || firstMinor - secondMinor;
}

/** Return the best of the offers that suit a machine as `offer`, or else why there is none as `problem`. */
function choose(offers, machine, tables) {
  for (const criterion of listCriteria(machine, tables)) {
    const fitting = offers.filter(criterion.fits);
    if (fitting.length === 0) {
      const instead = [...new Set(offers.flatMap(criterion.offered))];
      let problem = `There is no wheel for ${criterion.wanted}.`;
      if (instead.length > 0) {
        problem += ` The nearest are for ${instead.join(", ")}.`;
      }
      return { offer: null, problem };
    }
    offers = fitting;
  }
  const distance = (offer) => cudaDistance(offer.needs.cuda, machine.cuda);
  const bestRanked = offers.filter((offer) => offer.rank === offers[0].rank);
  bestRanked.sort((first, second) => distance(first) - distance(second));
  return { offer: bestRanked[0], problem: "" };
}

/** Return the things in which a wheel must suit a machine. `offered` says what a wheel is for instead. */
function listCriteria(machine, tables) {
  const archs = machine.gpus.filter((arch) => tables.gpus.some((gpu) => gpu.arch === arch));
  return [
    {
      wanted: machine.system,
      fits: (offer) => offer.systems.includes(machine.system),
      offered: (offer) => offer.systems,
    },
    {
      wanted: `glibc 2.${machine.glibc}`,
      fits: (offer) => !machine.glibc || offer.glibc <= machine.glibc,
      offered: (offer) => [`glibc 2.${offer.glibc} or later`],
    },
    {
      wanted: `Python ${machine.python}`,
      fits: (offer) => offer.pythons.includes(machine.python),
      offered: (offer) => [`Python ${offer.pythons[0]}`],
    },
    {
      wanted: `torch ${machine.torch}`,
      fits: (offer) => !machine.torch || offer.torches === null || offer.torches.includes(machine.torch),
      offered: (offer) => (offer.default_torch ? [`torch ${offer.default_torch}`] : []),
    },
    {
      wanted: machine.cuda === NO_CUDA ? "the CPU alone" : `CUDA ${machine.cuda}`,
      fits: (offer) => suitsCuda(offer, machine.cuda),
      offered: (offer) => [`CUDA ${offer.needs.cuda}`],
    },
    {
      wanted: `a GPU with ${archs.join(" and ")}`,
      fits: (offer) => offer.needs.gpus === null || archs.every((arch) => arch in offer.needs.gpus),
      offered: (offer) => Object.keys(offer.needs.gpus ?? {}),
    },
    {
      wanted: `driver ${machine.driver}`,
      fits: (offer) => !machine.driver || machine.driver >= oldestDriver(offer, machine, tables),
      offered: (offer) => [`driver ${oldestDriver(offer, machine, tables)} or later`],
    },
  ];
}

function suitsCuda(offer, cuda) {
  const needs = offer.needs;
  if (!cuda || !needs.cuda) {
    return true;
  }
  if (cuda === NO_CUDA || !needs.cuda_majors.includes(numbersOf(cuda)[0])) {
    return false;
  }
  return !cuda.includes(".") || compareVersions(cuda, needs.lowest_cuda) >= 0;
}

/** Return the oldest driver that runs a wheel on a machine's GPUs, and with its CUDA if it can take several. */
function oldestDriver(offer, machine, tables) {
  const forGpus = machine.gpus.map((arch) => offer.needs.gpus?.[arch] ?? 0);
  const [major] = numbersOf(machine.cuda);
  const forCuda = offer.needs.cuda_majors.includes(major) ? tables.oldest_driver_by_major[major] : 0;
  return Math.max(offer.needs.driver, ...forGpus, forCuda);
}

/** Return how far a wheel's CUDA is from the one that is wanted. 0 is the best. */
function cudaDistance(builtWith, wanted) {
  if (!wanted.includes(".")) {
    return 0;
  }
  const [wantedMajor, wantedMinor] = numbersOf(wanted);
  const [builtMajor, builtMinor] = numbersOf(builtWith);
  if (builtMinor === undefined || builtMajor !== wantedMajor) {
    return UNCLEAR_CUDA;
  }
  if (builtMinor > wantedMinor) {
    return NEWER_CUDA + builtMinor - wantedMinor;
  }
  return wantedMinor - builtMinor;
}

/** Return what follows `pip install`. `indexUrl` is the address of the index's folder, and ends in a slash. */
function listInstallArguments(offer, machine, tables, { indexUrl, forUv }) {
  const name = offer.project + chooseExtra(offer, machine, tables);
  const requirements = [name + (offer.pin || ` @ ${new URL(offer.address, indexUrl)}`)];
  const sources = offer.pin ? ["--extra-index-url", `${indexUrl}${offer.index_folder}/`] : [];

  const torchMinor = machine.torch || offer.default_torch;
  if (offer.torches?.length && torchMinor) {
    const cuda = findCudaThatPypiLacks(offer, machine, tables, torchMinor);
    if (machine.torch || cuda || !offer.takes_later_torch) {
      requirements.push(`torch==${torchMinor}.*`); // otherwise the torch that is there may stay
    }
    if (cuda && !machine.has_torch) {
      // Only torch's own page is named. From a whole index, uv would take its old copies of other packages too.
      sources.push("--find-links", `${tables.torch_index_url}/cu${cuda.replace(".", "")}/torch/`);
    }
  }

  const { protocol, hostname, host } = new URL(indexUrl);
  if (protocol === "http:" && !LOCAL_HOSTS.includes(hostname) && !forUv) {
    sources.push("--trusted-host", host); // pip would pass it over
  }
  return [...requirements, ...sources];
}

/** Return the major of a machine's CUDA, or else the majors that its driver runs, from among these. */
function narrowMajors(majors, machine, tables) {
  if (machine.cuda) {
    return majors.filter((major) => major === numbersOf(machine.cuda)[0]);
  }
  return majors.filter((major) => !machine.driver || tables.oldest_driver_by_major[major] <= machine.driver);
}

/** Return the extra that brings CUDA's libraries, such as "[cu12]". There is none if torch brings them. */
function chooseExtra(offer, machine, tables) {
  if (offer.torches !== null) {
    return "";
  }
  let majors = narrowMajors(offer.needs.cuda_extras, machine, tables);
  if (!machine.cuda && !machine.driver) {
    majors = majors.slice(0, 1); // the oldest runs with the most drivers
  }
  return majors.length > 0 ? `[cu${majors.at(-1)}]` : "";
}

/** Return the CUDA release of the torch to install with a wheel, or "" if PyPI's torch is the one. */
function findCudaThatPypiLacks(offer, machine, tables, torchMinor) {
  if (!offer.needs.cuda) {
    return "";
  }
  const builtWith = offer.needs.cuda_majors.length === 1 ? offer.needs.cuda : ""; // one for several has no favourite
  const preferred = [machine.cuda, builtWith].filter((cuda) => cuda.includes("."));
  const torchRelease = tables.torch[torchMinor];
  if (!torchRelease) {
    return preferred[0] ?? "";
  }
  const majors = narrowMajors(offer.needs.cuda_majors, machine, tables);
  const builds = machine.system.endsWith("aarch64") ? torchRelease.aarch64 : torchRelease.cuda;
  const usable = builds.filter((cuda) => majors.includes(numbersOf(cuda)[0]));
  const cuda = [...preferred, torchRelease.pypi, usable.at(-1)].find((one) => usable.includes(one)) ?? "";
  if (cuda === torchRelease.pypi && machine.system === SYSTEM_OF_PYPIS_CUDA) {
    return "";
  }
  return cuda;
}

/** Quote a word for the shell of a system, if it needs that. */
function quoteForShell(word, system) {
  if (/^[\w+=:./-]+$/.test(word)) {
    return word;
  }
  if (system.startsWith("Windows")) {
    return `"${word.replaceAll("$", "%24")}"`; // only an address can hold a $, which PowerShell would expand
  }
  return `'${word.replaceAll("'", "%27")}'`;
}
