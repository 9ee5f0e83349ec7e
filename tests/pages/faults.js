// What a reader would find wrong with the layout, once every fold is open.
() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  for (const fold of all("details")) fold.open = true;
  const width = document.documentElement.clientWidth;
  const faults = document.documentElement.scrollWidth > width ? ["the page scrolls sideways"] : [];

  // A heat map may scroll on a screen, with its labels held in view. A table never does.
  const mayScroll = (box) => !matchMedia("print").matches && box.matches(".heat");
  for (const box of all(".scroll")) {
    if (box.scrollWidth > box.clientWidth + 1 && !mayScroll(box)) faults.push(`cut off: ${box.textContent.slice(0, 60)}`);
  }
  for (const text of all("text, th, td, small, figcaption, .words, .legend button")) {
    if (parseFloat(getComputedStyle(text).fontSize) < 9) faults.push(`too small: ${text.textContent}`);
  }
  for (const plot of all(".plot")) {
    const boxes = all("text", plot).map((text) => [text.textContent, text.getBoundingClientRect()]);
    boxes.forEach(([text, a], i) => {
      if (a.left < 0 || a.right > width) faults.push(`off the page: ${text}`);
      for (const [other, b] of boxes.slice(0, i)) {
        const overlap = [Math.min(a.right, b.right) - Math.max(a.left, b.left), Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top)];
        if (overlap[0] > 1 && overlap[1] > 4) faults.push(`overlap: ${text} and ${other}`);
      }
    });
  }
  return [...new Set(faults)];
}
