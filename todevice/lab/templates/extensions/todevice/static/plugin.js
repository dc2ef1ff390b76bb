// A JupyterLab extension that imports nothing, and so needs no build.
(() => {
  const CELL = "#cell-id=";
  const SETTLING_TICKS = 50;
  // JupyterLab reads the address's cell before any notebook is open, and then drops it.
  const firstCell = location.hash;
  const firstPath = decodeURIComponent(location.pathname.match(/\/tree\/(.*)/)?.[1] ?? "");

  // JupyterLab scrolls once, while the cells above are still growing, and selects nothing.
  async function goTo(app, path, fragment) {
    if (!path || !fragment?.startsWith(CELL)) return;
    const panel = await app.commands.execute("docmanager:open", { path });
    await panel.context.ready;
    const notebook = panel.content;
    const id = decodeURIComponent(fragment.slice(CELL.length));
    const index = notebook.widgets?.findIndex((each) => each.model.id === id) ?? -1;
    if (index < 0) return;
    notebook.activeCellIndex = index;
    notebook.deselectAll();

    const cell = notebook.widgets[index];
    let ticks = 0; // since the cell appeared, which in a long lesson takes a while
    const hold = setInterval(() => {
      if (!notebook.isVisible || ticks > SETTLING_TICKS) {
        if (notebook.isDisposed || ticks) letGo();
      } else if (cell.node.offsetParent) {
        // JupyterLab focuses the cell's editor, which opens Markdown that was yet to be rendered.
        if (cell.rendered === false) {
          notebook.mode = "command";
          cell.rendered = true;
        }
        cell.node.scrollIntoView();
        ticks += 1;
      } else {
        notebook.scrollToItem(index, "start").catch(() => {});
      }
    }, 100);
    const letGo = () => clearInterval(hold);
    for (const event of ["wheel", "pointerdown", "keydown"]) {
      window.addEventListener(event, letGo, { capture: true, once: true, passive: true });
    }
  }

  function activate(app) {
    app.restored.then(() => goTo(app, firstPath, firstCell));
    app.commands.commandExecuted.connect((_, { id, args }) => {
      if (id === "rendermime:handle-local-link") goTo(app, args.path, args.id);
    });

    // Assignment List has a Validate button beside each notebook, and no setting for it.
    const style = document.head.appendChild(document.createElement("style"));
    style.textContent = ".assignment-notebooks .item_status button { display: none !important }";
  }

  const plugin = { id: "todevice:plugin", autoStart: true, activate };
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB.todevice = {
    init() {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
