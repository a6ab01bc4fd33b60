// Lists each text that is off the screen, squeezed into a narrow column, or below WCAG's AA contrast of 4.5.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  // Painting the colours over each other resolves every notation, and transparency.
  const luminance = (colours) => {
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((it) => it / 255)
      .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const backgrounds = (node) => (node ? [...backgrounds(node.parentElement), getComputedStyle(node).backgroundColor] : ["#fff"]);

  const faults = [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const [text, node, range] = [texts.currentNode.data.trim(), texts.currentNode.parentElement, new Range()];
    range.selectNodeContents(texts.currentNode);
    const box = range.getBoundingClientRect();
    if (!text || box.width === 0 || node.closest(".unseen")) continue;
    const both = [backgrounds(node), [...backgrounds(node), getComputedStyle(node).color]].map(luminance);
    const contrast = (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05);
    if (contrast < 4.5) faults.push(`contrast ${contrast.toFixed(2)}: ${text}`);
    if (box.left < 0 || box.right > innerWidth) faults.push(`off the screen: ${text}`);
    const lines = range.getClientRects().length;
    if (lines > 3 && text.length / lines < 12) faults.push(`squeezed: ${text}`);
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  return faults;
})();
