/** A column has a `title`, a `cell(row)`, and perhaps a `style` and a `rank(row)` to sort by, largest first. */
function showTable(place, rows, columns, sortedBy = null, shown = 15) {
  const ordered = sortedBy ? [...rows].sort((a, b) => sortedBy.rank(b) - sortedBy.rank(a)) : rows;
  const head = columns.map(column => {
    const cell = element("th", column.style, column.rank ? element("button", "", column.title) : column.title);
    if (column.rank) cell.onclick = () => showTable(place, rows, columns, column, shown);
    if (column === sortedBy) cell.setAttribute("aria-sort", "descending");
    return cell;
  });
  const body = element("tbody");
  for (const row of ordered.slice(0, shown)) {
    body.append(element("tr", "", ...columns.map(column => element("td", column.style, column.cell(row)))));
  }
  place.replaceChildren(element("table", "", element("thead", "", element("tr", "", ...head)), body));
  if (rows.length <= shown) return;
  const more = place.appendChild(element("button", "", `Show more (${count(rows.length - shown)} left)`));
  more.onclick = () => showTable(place, rows, columns, sortedBy, shown + 500);
}

const numberColumn = (title, rank, format) => ({title, rank, cell: row => (rank(row) ? format(rank(row)) : "–")});
const nameColumn = title => ({title, style: "text", cell: row => row.name});

