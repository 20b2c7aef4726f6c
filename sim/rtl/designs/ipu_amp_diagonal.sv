// Says which weights of a block for few channels exist. The block has four taps of four channels, for up to four
// columns. Narrow groups lie along its diagonal, and the multipliers elsewhere stay off, so that an infinity in one
// group cannot reach another.
module ipu_amp_diagonal (
    // These two are for one group of the command.
    input logic [23:0] channels,
    input logic [23:0] columns,
    input logic [ 2:0] block_columns,

    // What remains of the command, from the start of the block.
    input logic [23:0] groups_left,
    input logic [23:0] columns_left,
    input logic [23:0] channels_left,
    input logic [ 2:0] live_taps,

    output logic [ 2:0] block_groups,
    // Bit 16 j + 4 t + i is for channel i of tap t in column j.
    output logic [63:0] live
);
  // The channels and columns of the block that one group takes.
  wire [2:0] height = channels < 24'd4 ? channels[2:0] : 3'd4;
  wire [2:0] width = columns < {21'd0, block_columns} ? columns[2:0] : block_columns;

  assign block_groups = 3'd4 / height < block_columns / width ? 3'd4 / height : block_columns / width;

  genvar j, i, t;
  for (j = 0; j < 4; j = j + 1) begin : column
    localparam logic [2:0] J = j;
    wire [2:0] member = J / width;
    wire exists = member < block_groups && {21'd0, member} < groups_left && {21'd0, J % width} < columns_left;
    for (i = 0; i < 4; i = i + 1) begin : channel
      localparam logic [2:0] I = i;
      wire belongs = exists && I / height == member && {21'd0, I % height} < channels_left;
      for (t = 0; t < 4; t = t + 1) begin : tap
        assign live[16*j+4*t+i] = belongs && t < live_taps;
      end
    end
  end
endmodule
