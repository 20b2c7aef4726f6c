// A matrix unit with the pins of version 1, which answers every command with one beat of zeros.
module amp_of_zeros (
    input logic clk, rst_n,
    input logic [9:0] cfg_start_issues,
    input logic [20:0] cfg_fill_bytes,
    input logic [10:0] cfg_depth_bytes,
    input logic [3:0] cfg_lanes_f32, cfg_lanes_mixed, cfg_lanes_f16,
    input logic cmd_valid, cmd_accumulate, fill_ready, in_valid, out_ready,
    input logic [1:0] cmd_precision,
    input logic [23:0] cmd_rows, cmd_columns, cmd_depth, cmd_weight_columns,
    input logic [255:0] in_a, in_c,
    input logic [2047:0] in_b,
    output logic cmd_ready, fill_valid, in_ready, out_valid, out_last,
    output logic [23:0] in_row, in_column, in_k, out_row, out_column,
    output logic [255:0] out_c
);
  assign {cmd_ready, out_valid, out_last, fill_valid, in_ready} = 5'b11100;
  assign {in_row, in_column, in_k, out_row, out_column, out_c} = '0;
endmodule
