// Sphinx finds the pages that have every word of a query, and no page has every word of a
// traceback. So the query is also compared with the errors that Troubleshooting lists.
"use strict";

const LONGEST_QUERY = 1000; // a server refuses a long address, but never sees what follows its #
const LEAST_LIKENESS = 0.6;
const MOST_CURES = 5;

const pairs = (items) => items.slice(1).map((item, at) => [items[at], item]);

// Sphinx calls this if it exists. It matches PairsOfCharacters in conf.py.
function splitQuery(query) {
  const han = /[\u3400-\u9fff]+/g;
  const words = query.replace(han, " ").match(/[\p{Letter}\p{Number}_]+/gu) ?? [];
  const split = (run) => (run.length > 1 ? pairs([...run]).map((pair) => pair.join("")) : run);
  return words.concat((query.match(han) ?? []).flatMap(split));
}

// Sizes and indexes differ from run to run, so all numbers are one word.
const wordsOf = (text) => text.toLowerCase().replace(/\b\d+\b/g, "0").match(/\w+/g) ?? [];
const phrasesOf = (text) => new Set(pairs(wordsOf(text)).map((pair) => pair.join(" ")));
const countShared = (these, those) => [...these].filter((each) => those.has(each)).length;
const squeeze = (text) => text.toLowerCase().replace(/\s+/g, "");

// The errors that the query holds word for word, or else those that it is most like.
function fitting(query, errors) {
  const [words, phrases] = [new Set(wordsOf(query)), phrasesOf(query)];
  const isExact = (error) => squeeze(query).includes(squeeze(error));
  const isAlike = (error) => {
    const own = phrasesOf(error);
    const most = Math.max(2, Math.min(own.size, phrases.size));
    return countShared(own, phrases) / most >= LEAST_LIKENESS;
  };
  const rank = (error) => countShared(new Set(wordsOf(error)), words);
  const found = errors.filter(errors.some(isExact) ? isExact : isAlike);
  return found.sort((a, b) => rank(b) - rank(a)).slice(0, MOST_CURES);
}

function showCures(section, query) {
  const all = [...section.querySelectorAll(".cure")];
  const cures = new Map(all.map((cure) => [cure.querySelector("code").textContent, cure]));
  for (const error of fitting(query, [...cures.keys()])) {
    const cure = cures.get(error);
    section.hidden = cure.hidden = false;
    section.append(cure);
  }
  // Sphinx would mark every word of the traceback on the page that opens.
  section.addEventListener("click", () => localStorage.removeItem("sphinx_highlight_terms"));
}

document.addEventListener("DOMContentLoaded", () => {
  const form = document.querySelector("form[role=search]");
  form.addEventListener("submit", () => {
    const query = form.q.value;
    if (query.length > LONGEST_QUERY) {
      form.action = `${form.action.split("#")[0]}#${new URLSearchParams({ q: query })}`;
      form.q.value = query.slice(-LONGEST_QUERY);
    }
  });
  const section = document.getElementById("cures");
  const asked = (part) => new URLSearchParams(part.slice(1)).get("q");
  if (section) showCures(section, asked(location.hash) ?? asked(location.search) ?? "");
});
