// Takes a whole pattern at `go`, and then moves a byte a clock for as long as it is `busy`.
module slow_port (
    input logic clock,
    input logic reset,

    input  logic        go,
    input  logic        inward,
    input  logic [23:0] first,
    input  logic [23:0] run,
    input  logic [95:0] counts,
    input  logic [95:0] strides,
    output logic        busy,

    output logic [23:0] sram_address,
    output logic        sram_write,
    output logic [ 7:0] sram_out,
    input  logic [ 7:0] sram_in,

    output logic [7:0] fabric_out,
    input  logic [7:0] fabric_in
);
  logic [23:0] offset;
  logic [31:0] i, j, k;

  wire ends_run = offset + 24'd1 == run;
  wire ends_i = ends_run && i + 1 == counts[31:0];
  wire ends_j = ends_i && j + 1 == counts[63:32];
  wire ends_k = ends_j && k + 1 == counts[95:64];

  assign sram_address = first + offset + 24'(i * strides[31:0] + j * strides[63:32] + k * strides[95:64]);
  assign sram_write = busy && inward;
  assign sram_out = fabric_in;
  assign fabric_out = sram_in;

  always_ff @(posedge clock) begin
    if (reset || go) begin
      busy <= !reset;
      {offset, i, j, k} <= '0;
    end else if (busy) begin
      offset <= ends_run ? 24'd0 : offset + 24'd1;
      if (ends_run) i <= ends_i ? 0 : i + 1;
      if (ends_i) j <= ends_j ? 0 : j + 1;
      if (ends_j) k <= k + 1;
      busy <= !ends_k;
    end
  end

  always_ff @(posedge clock) if (!reset) assert (!(go && busy)) else $error("a pattern came while another was under way");
endmodule
