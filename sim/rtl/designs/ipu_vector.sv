// The vector unit's datapath: up to eight lanes of the operations that take one issue slot. docs/rtl-blocks.md
// describes the pins.
module ipu_vector (
    input logic clk,
    input logic rst_n,

    input logic [9:0] cfg_start_issues,
    // These three are for a design that has slow operations.
    /* verilator lint_off UNUSEDSIGNAL */
    input logic [9:0] cfg_function_issues,
    input logic [9:0] cfg_half_function_issues,
    input logic       cmd_halves,
    /* verilator lint_on UNUSEDSIGNAL */

    output logic [63:0] does_map,
    output logic [63:0] does_reduce_rows,
    output logic [63:0] does_reduce_columns,

    input  logic        cmd_valid,
    output logic        cmd_ready,
    input  logic [ 5:0] cmd_op,
    input  logic [ 1:0] cmd_form,
    input  logic [24:0] cmd_rows,
    input  logic [24:0] cmd_columns,
    input  logic [ 3:0] cmd_lanes,

    input  logic         in_valid,
    output logic         in_ready,
    output logic [ 24:0] in_row,
    output logic [ 24:0] in_column,
    input  logic [255:0] in_a,
    input  logic [255:0] in_b,
    input  logic [255:0] in_c,

    output logic         out_valid,
    input  logic         out_ready,
    output logic [ 24:0] out_row,
    output logic [ 24:0] out_column,
    output logic [255:0] out_result,
    output logic         out_last
);
  localparam logic [1:0] MAP = 2'd0, REDUCE_ROWS = 2'd1, REDUCE_COLUMNS = 2'd2;

  // It has codes 0 to 39, apart from rounding and the slow functions (3 to 9), and division (13, 26 and 27).
  assign does_map = 64'hff_f3ff_dc07;
  // A reduction is a sum, a product, a minimum or a maximum, or an OR of integers.
  assign does_reduce_rows = 64'hb280_d400;
  assign does_reduce_columns = does_reduce_rows;

  logic [5:0] op;
  logic [1:0] form;
  logic [24:0] rows, columns;
  logic [3:0] lanes;
  logic [9:0] starting;
  logic reading;
  // These are a beat's results, or the sixteen interleaved parts of a row's total.
  logic [511:0] totals;

  wire is_last_row = in_row + 25'd1 == rows;
  wire is_last_column = in_column + {21'd0, lanes} >= columns;
  wire is_first = form == REDUCE_ROWS ? in_column < 25'd16 : form == REDUCE_COLUMNS && in_row == 25'd0;
  wire [3:0] first_part = form == REDUCE_ROWS ? in_column[3:0] : 4'd0;

  assign cmd_ready = !reading && !out_valid;
  assign in_ready  = reading && starting == 10'd0 && (!out_valid || out_ready);

  logic [  7:0] is_used;
  logic [255:0] results;
  for (genvar i = 0; i < 8; i = i + 1) begin : g_lane
    wire [3:0] part = first_part + 4'(i);
    wire [31:0] element = in_a[32*i+:32];
    wire folds = form != MAP && !is_first;
    assign is_used[i] = reading && 4'(i) < lanes && in_column + 25'(i) < columns;
    ipu_vector_lane lane (
        .enable(is_used[i] && !is_first),
        .op(op),
        .a(folds ? totals[32*part+:32] : element),
        .b(folds ? element : in_b[32*i+:32]),
        .c(in_c[32*i+:32]),
        .result(results[32*i+:32])
    );
  end

  logic [511:0] next_totals;
  for (genvar part = 0; part < 16; part = part + 1) begin : g_part
    wire [3:0] lane = 4'(part) - first_part;
    assign next_totals[32*part+:32] = !lane[3] && is_used[lane[2:0]] ? results[32*lane[2:0]+:32] : totals[32*part+:32];
  end

  // The parts of a row are joined pairwise: part i with part i + 8, then with i + 4, and so on.
  wire joins = out_valid && form == REDUCE_ROWS;
  logic [255:0] eight;
  logic [127:0] four;
  logic [ 63:0] two;
  logic [ 31:0] one;
  for (genvar i = 0; i < 8; i = i + 1) begin : g_eight
    ipu_vector_lane lane (joins && 25'(i + 8) < columns, op, totals[32*i+:32], totals[32*(i+8)+:32], 32'd0, eight[32*i+:32]);
  end
  for (genvar i = 0; i < 4; i = i + 1) begin : g_four
    ipu_vector_lane lane (joins && 25'(i + 4) < columns, op, eight[32*i+:32], eight[32*(i+4)+:32], 32'd0, four[32*i+:32]);
  end
  for (genvar i = 0; i < 2; i = i + 1) begin : g_two
    ipu_vector_lane lane (joins && 25'(i + 2) < columns, op, four[32*i+:32], four[32*(i+2)+:32], 32'd0, two[32*i+:32]);
  end
  ipu_vector_lane last_lane (joins && 25'd1 < columns, op, two[31:0], two[63:32], 32'd0, one);

  assign out_result = form == REDUCE_ROWS ? {224'd0, one} : totals[255:0];

  always_ff @(posedge clk) begin
    if (starting != 10'd0) starting <= starting - 10'd1;
    if (out_ready) out_valid <= 1'b0;

    if (cmd_valid && cmd_ready) begin
      {op, form, rows, columns, lanes} <= {cmd_op, cmd_form, cmd_rows, cmd_columns, cmd_lanes};
      {in_row, in_column} <= '0;
      // The command's clock and that of the last result are the other two.
      starting <= cfg_start_issues - 10'd2;
      reading <= 1'b1;
    end

    if (in_valid && in_ready) begin
      totals <= next_totals;
      out_valid <= form == MAP || (form == REDUCE_ROWS ? is_last_column : is_last_row);
      out_row <= form == REDUCE_COLUMNS ? 25'd0 : in_row;
      out_column <= form == REDUCE_ROWS ? 25'd0 : in_column;
      out_last <= is_last_row && is_last_column;
      reading <= !(is_last_row && is_last_column);
      // Columns are reduced one group of lanes at a time, so their rows are the inner loop.
      if (form == REDUCE_COLUMNS) begin
        in_row <= is_last_row ? 25'd0 : in_row + 25'd1;
        if (is_last_row) in_column <= in_column + {21'd0, lanes};
      end else begin
        in_column <= is_last_column ? 25'd0 : in_column + {21'd0, lanes};
        if (is_last_column) in_row <= in_row + 25'd1;
      end
    end

    if (!rst_n) {reading, out_valid, starting, form, totals, in_row, in_column, out_row, out_column, out_last} <= '0;
  end
endmodule
