// Adds two floats in each clock, and gives their sum in the next.
module adder (
    input  logic        clk,
    input  logic        rst,
    input  logic [31:0] a,
    input  logic [31:0] b,
    output logic [31:0] sum
);
  localparam logic [5:0] FADD = 6'd10;
  logic [31:0] result;

  ipu_vector_lane lane (.enable(1'b1), .op(FADD), .a, .b, .c(32'd0), .result);

  always_ff @(posedge clk) sum <= rst ? 32'd0 : result;
endmodule
