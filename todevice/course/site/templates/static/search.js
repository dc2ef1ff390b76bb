// Sphinx finds the pages that have every word of a query, and no page has every word of a
// traceback. So the query is also compared with the errors that Troubleshooting lists.
"use strict";

const LONGEST_QUERY = 1000; // a server refuses a long address, but never sees what follows its #
const LEAST_LIKENESS = 0.6;

const pairs = (items) => items.slice(1).map((item, at) => [items[at], item]);

// Sphinx calls this if it exists. It matches PairsOfCharacters in conf.py.
function splitQuery(query) {
  const han = /[\u3400-\u9fff]+/g;
  const words = query.replace(han, " ").match(/[\p{Letter}\p{Number}_]+/gu) ?? [];
  const split = (run) => (run.length > 1 ? pairs([...run]).map((pair) => pair.join("")) : run);
  return words.concat((query.match(han) ?? []).flatMap(split));
}

// Each two neighbouring words. Sizes and indexes differ from run to run, so all numbers are one.
function phrases(text) {
  const words = text.toLowerCase().replace(/\d+/g, "0").match(/\w+/g) ?? [];
  return new Set(pairs(words).map((pair) => pair.join(" ")));
}

// Above 1 if the query holds the error word for word, and higher the longer that error is.
function likeness(query, error) {
  const plain = (text) => text.toLowerCase().replace(/\s+/g, "");
  if (plain(query).includes(plain(error))) return 2 - 1 / error.length;
  const [asked, known] = [phrases(query), phrases(error)];
  const shared = [...known].filter((phrase) => asked.has(phrase)).length;
  return shared / Math.max(2, Math.min(asked.size, known.size));
}

function showCures(section, query) {
  const ranked = [...section.querySelectorAll(".cure")]
    .map((cure) => ({ cure, score: likeness(query, cure.querySelector("code").textContent) }))
    .filter(({ score }) => score >= LEAST_LIKENESS)
    .sort((a, b) => b.score - a.score);
  const exact = ranked.filter(({ score }) => score > 1);
  for (const { cure } of (exact.length ? exact : ranked).slice(0, 5)) {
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
