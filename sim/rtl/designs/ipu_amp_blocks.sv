// Counts through a command's blocks of weights: channels first, then taps and segments, then columns, then groups.
module ipu_amp_blocks (
    input logic clk,
    // Goes to the first block, or to the next.
    input logic rewind,
    input logic next,

    input logic [23:0] groups,
    input logic [23:0] columns,
    input logic [23:0] depth,
    input logic [23:0] taps,
    input logic [23:0] channels,

    // How much of each a block holds.
    input logic [ 2:0] block_groups,
    input logic [23:0] block_columns,
    input logic [ 2:0] block_taps,
    input logic [23:0] block_channels,

    // Where the block starts, how many of its taps exist, and how many channels there are from its first.
    output logic [23:0] group,
    output logic [23:0] column,
    output logic [23:0] k,
    output logic [ 2:0] live_taps,
    output logic [23:0] channels_left,
    // No block has yet added to these sums.
    output logic        starts_sums,
    output logic        last
);
  // `tap_k` is the k of the first channel of `tap`.
  logic [23:0] tap, tap_k, channel;

  wire [23:0] taps_left = taps - tap;
  wire ends_taps = taps_left <= {21'd0, block_taps};
  wire [23:0] next_tap_k = tap_k + {21'd0, live_taps} * channels;
  wire ends_channels = channels_left <= block_channels;
  wire ends_depth = ends_channels && next_tap_k == depth;
  wire ends_columns = ends_depth && columns - column <= block_columns;

  assign k = tap_k + channel;
  assign live_taps = ends_taps ? taps_left[2:0] : block_taps;
  assign channels_left = channels - channel;
  assign starts_sums = k == 24'd0;
  assign last = ends_columns && groups - group <= {21'd0, block_groups};

  always_ff @(posedge clk) begin
    if (rewind) begin
      {group, column, tap, tap_k, channel} <= 120'd0;
    end else if (next) begin
      channel <= ends_channels ? 24'd0 : channel + block_channels;
      if (ends_channels) tap <= ends_taps ? 24'd0 : tap + {21'd0, block_taps};
      if (ends_channels) tap_k <= ends_depth ? 24'd0 : next_tap_k;
      if (ends_depth) column <= ends_columns ? 24'd0 : column + block_columns;
      if (ends_columns) group <= group + {21'd0, block_groups};
    end
  end
endmodule
