// The CRC-32 of Ethernet and zlib, a byte a clock.
//   0x0  write: four more bytes, the lowest first
//   0x4  read: the CRC so far, once they are in; write: start again
module crc32 (
    input logic aclk,
    input logic aresetn,

    input  logic        s_axi_awvalid,
    output logic        s_axi_awready,
    input  logic [ 2:0] s_axi_awaddr,
    input  logic        s_axi_wvalid,
    output logic        s_axi_wready,
    input  logic [31:0] s_axi_wdata,
    output logic        s_axi_bvalid,
    input  logic        s_axi_bready,

    input  logic        s_axi_arvalid,
    output logic        s_axi_arready,
    input  logic [ 2:0] s_axi_araddr,
    output logic        s_axi_rvalid,
    input  logic        s_axi_rready,
    output logic [31:0] s_axi_rdata,
    output logic [ 1:0] s_axi_rresp
);
  logic [31:0] remainder;
  logic [ 2:0] bytes_left;

  function automatic logic [31:0] shift_byte(input logic [31:0] value);
    shift_byte = value;
    for (integer i = 0; i < 8; i = i + 1) shift_byte = shift_byte >> 1 ^ (shift_byte[0] ? 32'hedb88320 : 32'd0);
  endfunction

  assign s_axi_awready = s_axi_awvalid && s_axi_wvalid && bytes_left == 3'd0 && !s_axi_bvalid;
  assign s_axi_wready  = s_axi_awready;
  assign s_axi_arready = bytes_left == 3'd0 && !s_axi_rvalid;

  always_ff @(posedge aclk) begin
    if (s_axi_bready) s_axi_bvalid <= 1'b0;
    if (s_axi_rready) s_axi_rvalid <= 1'b0;
    if (bytes_left != 3'd0) begin
      remainder  <= shift_byte(remainder);
      bytes_left <= bytes_left - 3'd1;
    end
    if (s_axi_awready) begin
      remainder <= s_axi_awaddr == 3'd0 ? remainder ^ s_axi_wdata : '1;
      bytes_left <= s_axi_awaddr == 3'd0 ? 3'd4 : 3'd0;
      s_axi_bvalid <= 1'b1;
    end
    if (s_axi_arvalid && s_axi_arready) begin
      s_axi_rdata  <= ~remainder;
      s_axi_rresp  <= s_axi_araddr == 3'd4 ? 2'b00 : 2'b10;
      s_axi_rvalid <= 1'b1;
    end
    if (!aresetn) begin
      remainder <= '1;
      bytes_left <= 3'd0;
      {s_axi_bvalid, s_axi_rvalid} <= 2'b00;
    end
  end
endmodule
