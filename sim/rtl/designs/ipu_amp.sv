// The matrix unit's datapath: C (+)= A * B on eight columns, with up to eight steps of k in a clock. It asks for its
// operands by row, column and k. One clock is one issue slot. docs/rtl-blocks.md has the pins and their timing.
module ipu_amp (
    input logic clk,
    input logic rst_n,

    input logic [ 9:0] cfg_start_issues,
    input logic [20:0] cfg_fill_bytes,
    input logic [10:0] cfg_depth_bytes,
    input logic [ 3:0] cfg_lanes_f32,
    input logic [ 3:0] cfg_lanes_mixed,
    input logic [ 3:0] cfg_lanes_f16,

    input  logic        cmd_valid,
    output logic        cmd_ready,
    input  logic [ 1:0] cmd_precision,
    input  logic        cmd_accumulate,
    input  logic [23:0] cmd_rows,
    input  logic [23:0] cmd_columns,
    input  logic [23:0] cmd_depth,
    input  logic [23:0] cmd_weight_columns,

    output logic fill_valid,
    input  logic fill_ready,

    input  logic          in_valid,
    output logic          in_ready,
    output logic [  23:0] in_row,
    output logic [  23:0] in_column,
    output logic [  23:0] in_k,
    input  logic [ 255:0] in_a,
    input  logic [2047:0] in_b,
    input  logic [ 255:0] in_c,

    output logic         out_valid,
    input  logic         out_ready,
    output logic [ 23:0] out_row,
    output logic [ 23:0] out_column,
    output logic [255:0] out_c,
    output logic         out_last
);
  localparam logic [2:0] IDLE = 3'd0, START = 3'd1, FILL = 3'd2, STREAM = 3'd3, DRAIN = 3'd4;
  localparam logic [1:0] F32 = 2'd0, MIXED = 2'd1, F16 = 2'd2;
  // The command's clock and the three stages are part of the start-up.
  localparam logic [9:0] LATENCY = 10'd4;

  logic [2:0] state;
  logic [1:0] precision;
  logic accumulate;
  logic [23:0] rows, columns, depth, padded_depth;
  logic [9:0] starting;
  logic [47:0] unfilled;

  // What goes with a beat through the stages: {ends a sum, ends the command, row, column}.
  logic [49:0] multiplied, added;

  wire advance = !out_valid || out_ready;
  wire takes = in_valid && in_ready;
  wire [3:0] lanes = precision == F32 ? cfg_lanes_f32 : precision == MIXED ? cfg_lanes_mixed : cfg_lanes_f16;
  wire ends_sum = in_k + {20'd0, lanes} >= padded_depth;
  wire ends_rows = in_row + 24'd1 == rows;
  wire ends_command = ends_sum && ends_rows && in_column + 24'd8 >= columns;
  wire [23:0] k_left = in_k < depth ? depth - in_k : 24'd0;
  wire [7:0] live_lanes = ~(8'hff << (k_left < {20'd0, lanes} ? k_left[3:0] : lanes));

  wire [1:0] size_shift = cmd_precision == F32 ? 2'd2 : 2'd1;
  wire [23:0] depth_mask = ({13'd0, cfg_depth_bytes} >> size_shift) - 24'd1;
  wire [23:0] cmd_padded_depth = (cmd_depth + depth_mask) & ~depth_mask;

  assign cmd_ready  = state == IDLE;
  assign fill_valid = state == FILL;
  assign in_ready   = state == STREAM && advance;

  always_ff @(posedge clk) begin
    if (!rst_n) begin
      state <= IDLE;
      {in_row, in_column, in_k} <= 72'd0;
    end else begin
      case (state)
        IDLE:
        if (cmd_valid) begin
          {precision, accumulate} <= {cmd_precision, cmd_accumulate};
          {rows, columns, depth, padded_depth} <= {cmd_rows, cmd_columns, cmd_depth, cmd_padded_depth};
          {in_row, in_column, in_k} <= 72'd0;
          unfilled <= {24'd0, cmd_padded_depth} * {24'd0, (cmd_weight_columns + 24'd7) & ~24'd7} << size_shift;
          starting <= cfg_start_issues - LATENCY;
          state <= cfg_start_issues == LATENCY ? FILL : START;
        end
        START: begin
          starting <= starting - 10'd1;
          if (starting == 10'd1) state <= FILL;
        end
        FILL:
        if (fill_ready) begin
          unfilled <= unfilled - {27'd0, cfg_fill_bytes};
          if (unfilled <= {27'd0, cfg_fill_bytes}) state <= STREAM;
        end
        STREAM:
        if (takes) begin
          in_k <= ends_sum ? 24'd0 : in_k + {20'd0, lanes};
          if (ends_sum) in_row <= ends_rows ? 24'd0 : in_row + 24'd1;
          if (ends_sum && ends_rows) in_column <= in_column + 24'd8;
          if (ends_command) state <= DRAIN;
        end
        default: if (out_valid && out_ready && out_last) state <= IDLE;
      endcase
    end
  end

  always_ff @(posedge clk) begin
    if (!rst_n) begin
      {multiplied, added} <= 100'd0;
      {out_valid, out_last, out_row, out_column} <= 50'd0;
    end else if (advance) begin
      multiplied <= {takes && ends_sum, takes && ends_command, in_row, in_column};
      added <= multiplied;
      {out_valid, out_last, out_row, out_column} <= added;
    end
  end

  genvar i;
  for (i = 0; i < 8; i = i + 1) begin : column
    ipu_amp_column datapath (
        .clk(clk),
        .rst_n(rst_n),
        .advance(advance),
        .half_operands(precision != F32),
        .half_sums(precision == F16),
        .accumulate(accumulate),
        .lanes(takes && in_column + i < columns ? live_lanes : 8'd0),
        .first(takes && in_k == 24'd0),
        .a(in_a),
        .b(in_b[256*i+:256]),
        .c(in_c[32*i+:32]),
        .finished(added[49]),
        .result(out_c[32*i+:32])
    );
  end
endmodule
