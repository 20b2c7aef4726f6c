// The matrix unit's datapath: C (+)= A * B on eight columns, with up to eight steps of k in a clock. For each block of
// weights it restarts, loads, streams the rows, and drains. The method WHOLE has one block of any size. The design asks
// for its operands by group, row, column and k. One clock is one issue slot. docs/rtl-blocks.md has the pins and their
// timing.
module ipu_amp (
    input logic clk,
    input logic rst_n,

    input logic [ 9:0] cfg_start_issues,
    input logic [20:0] cfg_fill_bytes,
    input logic [10:0] cfg_depth_bytes,
    input logic [ 3:0] cfg_lanes_f32,
    input logic [ 3:0] cfg_lanes_mixed,
    input logic [ 3:0] cfg_lanes_f16,
    input logic [ 9:0] cfg_launch_issues,
    input logic [ 9:0] cfg_block_issues,
    input logic [ 9:0] cfg_line_issues,
    input logic [10:0] cfg_sum_bytes,

    input  logic        cmd_valid,
    output logic        cmd_ready,
    input  logic [ 1:0] cmd_precision,
    input  logic        cmd_accumulate,
    input  logic [23:0] cmd_rows,
    input  logic [23:0] cmd_columns,
    input  logic [23:0] cmd_depth,
    input  logic [23:0] cmd_weight_columns,
    input  logic [ 1:0] cmd_method,
    input  logic [23:0] cmd_groups,
    input  logic [23:0] cmd_taps,
    input  logic [23:0] cmd_channels,
    input  logic [23:0] cmd_line_rows,
    input  logic [23:0] cmd_row_taps,

    output logic fill_valid,
    input  logic fill_ready,

    input  logic          in_valid,
    output logic          in_ready,
    output logic [  23:0] in_group,
    output logic [  23:0] in_row,
    output logic [  23:0] in_column,
    output logic [  23:0] in_k,
    input  logic [ 255:0] in_a,
    input  logic [ 511:0] in_window,
    input  logic [2047:0] in_b,
    input  logic [ 255:0] in_c,

    output logic         out_valid,
    input  logic         out_ready,
    output logic [ 23:0] out_group,
    output logic [ 23:0] out_row,
    output logic [ 23:0] out_column,
    output logic [255:0] out_c,
    output logic         out_last
);
  localparam logic [2:0] IDLE = 3'd0, START = 3'd1, FILL = 3'd2, STREAM = 3'd3, DRAIN = 3'd4;
  localparam logic [1:0] F32 = 2'd0, MIXED = 2'd1, F16 = 2'd2;
  localparam logic [1:0] WHOLE = 2'd0, FEW_CHANNELS = 2'd2;
  // The command's clock is part of the start-up, and the three stages are part of each block's.
  localparam logic [9:0] STAGES = 10'd3;

  // The command. `moved` is the positions that enter the window for each row of a line but its first.
  logic [1:0] precision;
  logic accumulate, whole, few;
  logic [23:0] groups, rows, columns, depth, taps, channels, line_rows;
  logic [2:0] moved;
  logic [23:0] block_channels, block_columns;
  logic [47:0] block_bytes;

  logic [2:0] state;
  logic [9:0] starting;
  logic [47:0] filled;
  // The beat's place in the block and its row's place in a line, and the clocks until that row can enter: those of a
  // line's restart, and those in which the window slides.
  logic [23:0] step, column_offset, place;
  logic [10:0] sliding;

  logic [23:0] block_column, block_k, channels_left;
  logic [2:0] block_groups, live_taps;
  logic [63:0] live_weights;
  logic starts_sums, last_block;

  // What goes with a beat through the stages: {ends a sum, ends the block, row, column}.
  logic [49:0] multiplied, added;
  logic out_ends_block;

  wire cmd_whole = cmd_method == WHOLE, cmd_few = cmd_method == FEW_CHANNELS;
  wire [1:0] size_shift = cmd_precision == F32 ? 2'd2 : 2'd1;
  wire [1:0] sum_shift = cmd_precision == F16 ? 2'd1 : 2'd2;
  wire [23:0] unit_depth = {13'd0, cfg_depth_bytes} >> size_shift;
  wire [23:0] cmd_block_depth = cmd_whole ? (cmd_depth + unit_depth - 24'd1) & ~(unit_depth - 24'd1) : cmd_few ? 24'd16 : unit_depth;
  wire [23:0] cmd_block_columns = cmd_whole ? cmd_columns : (cmd_few ? 24'd8 : {13'd0, cfg_sum_bytes}) >> sum_shift;
  wire [23:0] cmd_loaded_columns = cmd_whole ? (cmd_weight_columns + 24'd7) & ~24'd7 : cmd_block_columns;
  wire [9:0] cmd_start = (cmd_whole ? cfg_start_issues : cfg_launch_issues + cfg_block_issues) - STAGES - 10'd1;

  wire advance = !out_valid || out_ready;
  wire accepts = cmd_valid && cmd_ready;
  wire takes = in_valid && in_ready;
  wire drained = out_valid && out_ready && out_ends_block;
  wire [3:0] lanes = precision == F32 ? cfg_lanes_f32 : precision == MIXED ? cfg_lanes_mixed : cfg_lanes_f16;
  // A block for few channels has four or two columns, and each gets a larger part of the multipliers.
  wire [4:0] steps = {1'b0, lanes} << (!few ? 2'd0 : precision == F16 ? 2'd1 : 2'd2);
  wire [4:0] position_clocks = 5'd16 / steps;
  wire ends_sum = step + {19'd0, steps} >= (few ? 24'd16 : block_channels);
  wire ends_line = place + 24'd1 == line_rows;
  wire ends_rows = in_row + 24'd1 == rows;
  wire ends_block = ends_sum && ends_rows && column_offset + 24'd8 >= block_columns;
  wire [4:0] slide = !few ? 5'd0 : (ends_line ? 5'd3 : {2'd0, moved} - 5'd1) * position_clocks;
  // The rows pass once for every eight columns of a block, and the restart is paid on the first of those passes.
  wire restarts = !whole && ends_line && !ends_rows && column_offset == 24'd0;
  wire [23:0] k_left = step < channels_left ? channels_left - step : 24'd0;
  wire [7:0] live_lanes = ~(8'hff << (k_left < {20'd0, lanes} ? k_left[3:0] : lanes));
  wire [15:0] window_lanes = ~(16'hffff << steps) << step[3:0];

  assign cmd_ready = state == IDLE;
  assign fill_valid = state == FILL;
  assign in_ready = state == STREAM && sliding == 11'd0 && advance;
  assign in_column = block_column + column_offset;
  assign in_k = few ? block_k : block_k + step;
  assign out_group = in_group;
  assign out_last = out_ends_block && last_block;

  ipu_amp_blocks blocks (
      .clk(clk),
      .rewind(!rst_n || accepts),
      .next(drained && !last_block),
      .groups(groups),
      .columns(columns),
      .depth(depth),
      .taps(taps),
      .channels(channels),
      .block_groups(few ? block_groups : 3'd1),
      .block_columns(block_columns),
      .block_taps(few ? 3'd4 : 3'd1),
      .block_channels(block_channels),
      .group(in_group),
      .column(block_column),
      .k(block_k),
      .live_taps(live_taps),
      .channels_left(channels_left),
      .starts_sums(starts_sums),
      .last(last_block)
  );

  ipu_amp_diagonal diagonal (
      .channels(channels),
      .columns(columns),
      .block_columns(block_columns[2:0]),
      .groups_left(groups - in_group),
      .columns_left(columns - block_column),
      .channels_left(channels_left),
      .live_taps(live_taps),
      .block_groups(block_groups),
      .live(live_weights)
  );

  always_ff @(posedge clk) begin
    if (!rst_n) begin
      {whole, few} <= 2'd0;
    end else if (accepts) begin
      {precision, accumulate, whole, few} <= {cmd_precision, cmd_accumulate, cmd_whole, cmd_few};
      {rows, columns, depth, line_rows} <= {cmd_rows, cmd_columns, cmd_depth, cmd_line_rows};
      {groups, taps, channels} <= cmd_whole ? {24'd1, 24'd1, cmd_depth} : {cmd_groups, cmd_taps, cmd_channels};
      moved <= cmd_row_taps == 24'd0 || cmd_row_taps > 24'd4 ? 3'd4 : cmd_row_taps[2:0];
      block_channels <= cmd_few ? 24'd4 : cmd_block_depth;
      block_columns <= cmd_block_columns;
      block_bytes <= {24'd0, cmd_block_depth} * {24'd0, cmd_loaded_columns} << size_shift;
    end
  end

  always_ff @(posedge clk) begin
    if (!rst_n) begin
      state <= IDLE;
      {in_row, step, column_offset, place} <= 96'd0;
      filled <= 48'd0;
    end else begin
      case (state)
        IDLE:
        if (cmd_valid) begin
          starting <= cmd_start;
          state <= cmd_start == 10'd0 ? FILL : START;
        end
        START: begin
          starting <= starting - 10'd1;
          if (starting == 10'd1) state <= FILL;
        end
        FILL:
        if (fill_ready) begin
          filled <= filled + {27'd0, cfg_fill_bytes};
          sliding <= {6'd0, few ? 5'd3 * position_clocks : 5'd0};
          if (filled + {27'd0, cfg_fill_bytes} >= block_bytes) state <= STREAM;
        end
        STREAM:
        if (takes) begin
          step <= ends_sum ? 24'd0 : step + {19'd0, steps};
          if (ends_sum) in_row <= ends_rows ? 24'd0 : in_row + 24'd1;
          if (ends_sum) place <= ends_rows || ends_line ? 24'd0 : place + 24'd1;
          if (ends_sum) sliding <= {6'd0, slide} + {1'b0, restarts ? cfg_line_issues : 10'd0};
          if (ends_sum && ends_rows) column_offset <= ends_block ? 24'd0 : column_offset + 24'd8;
          if (ends_block) state <= DRAIN;
        end else if (sliding != 11'd0) begin
          sliding <= sliding - 11'd1;
        end
        default:
        if (drained) begin
          filled <= 48'd0;
          starting <= cfg_block_issues - STAGES;
          state <= last_block ? IDLE : cfg_block_issues == STAGES ? FILL : START;
        end
      endcase
    end
  end

  always_ff @(posedge clk) begin
    if (!rst_n) begin
      {multiplied, added} <= 100'd0;
      {out_valid, out_ends_block, out_row, out_column} <= 50'd0;
    end else if (advance) begin
      multiplied <= {takes && ends_sum, takes && ends_block, in_row, in_column};
      added <= multiplied;
      {out_valid, out_ends_block, out_row, out_column} <= added;
    end
  end

  // For few channels the columns work in pairs. The even one has the first two taps, and hands its sum to the odd one.
  genvar i;
  for (i = 0; i < 8; i = i + 1) begin : column
    logic [31:0] handed, result;
    /*verilator lint_off UNUSEDSIGNAL*/
    logic [31:0] sum;
    /*verilator lint_on UNUSEDSIGNAL*/
    wire [7:0] live = few ? live_weights[8*i+:8] & window_lanes[8*(i%2)+:8] : in_column + i < columns ? live_lanes : 8'd0;
    if (i % 2 == 1) begin : odd
      assign handed = column[i-1].sum;
    end else begin : even
      assign handed = 32'd0;
    end
    ipu_amp_column datapath (
        .clk(clk),
        .rst_n(rst_n),
        .advance(advance),
        .half_operands(precision != F32),
        .half_sums(precision == F16),
        .accumulate(accumulate || !starts_sums),
        .few(few),
        .lanes(takes ? live : 8'd0),
        .first(takes && step == 24'd0),
        .follows(takes && few && i % 2 == 1 && step <= 24'd8),
        .a(in_a),
        .window(in_window[256*(i%2)+:256]),
        .b(in_b[256*i+:256]),
        .c(few ? in_c[32*(i/2)+:32] : in_c[32*i+:32]),
        .handed(handed),
        .passed(sum),
        .finished(added[49]),
        .result(result)
    );
  end
  for (i = 0; i < 8; i = i + 1) begin : results
    assign out_c[32*i+:32] = few ? column[(2*i+1)%8].result : column[i].result;
  end
endmodule
