// Copies words of tile memory in bursts of burst_length + 1, and raises irq when it is done. Its registers are these:
//   0x00  write: the source's address
//   0x04  write: the destination's address
//   0x08  write: the number of bursts, which starts the copy
//   0x0c  write: lowers irq
//   any   read: a count of the rising edges of timer_clk
module copier (
    input  logic       aclk,
    input  logic       aresetn,
    input  logic       timer_clk,
    input  logic       timer_rst,
    input  logic [3:0] burst_length,
    output logic       irq,

    input  logic        s_axi_awvalid,
    output logic        s_axi_awready,
    input  logic [ 3:0] s_axi_awaddr,
    input  logic        s_axi_wvalid,
    output logic        s_axi_wready,
    input  logic [31:0] s_axi_wdata,
    output logic        s_axi_bvalid,
    input  logic        s_axi_bready,
    input  logic        s_axi_arvalid,
    output logic        s_axi_arready,
    input  logic [ 3:0] s_axi_araddr,
    output logic        s_axi_rvalid,
    input  logic        s_axi_rready,
    output logic [31:0] s_axi_rdata,

    output logic        m_axi_arvalid,
    input  logic        m_axi_arready,
    output logic [31:0] m_axi_araddr,
    output logic [ 7:0] m_axi_arlen,
    input  logic        m_axi_rvalid,
    output logic        m_axi_rready,
    input  logic [31:0] m_axi_rdata,
    input  logic        m_axi_rlast,
    output logic        m_axi_awvalid,
    input  logic        m_axi_awready,
    output logic [31:0] m_axi_awaddr,
    output logic [ 7:0] m_axi_awlen,
    output logic        m_axi_wvalid,
    input  logic        m_axi_wready,
    output logic [31:0] m_axi_wdata,
    output logic        m_axi_wlast,
    input  logic        m_axi_bvalid,
    output logic        m_axi_bready
);
  // The count crosses to aclk as a Gray code.
  logic [31:0] count, gray, crossing, crossed, crossed_count;
  always_ff @(posedge timer_clk) begin
    count <= timer_rst ? 32'd0 : count + 32'd1;
    gray  <= count ^ count >> 1;
  end
  always_comb for (int i = 0; i < 32; i++) crossed_count[i] = ^(crossed >> i);

  logic [31:0] bursts_left;
  wire  [31:0] burst_bytes = {26'd0, burst_length, 2'b00} + 32'd4;

  assign s_axi_awready = s_axi_awvalid && s_axi_wvalid && !s_axi_bvalid;
  assign s_axi_wready = s_axi_awready;
  assign s_axi_arready = !s_axi_rvalid;
  assign m_axi_arlen = {4'd0, burst_length};
  assign m_axi_awlen = m_axi_arlen;
  assign m_axi_rready = !m_axi_wvalid || m_axi_wready;
  assign m_axi_bready = 1'b1;

  always_ff @(posedge aclk) begin
    {crossed, crossing} <= {crossing, gray};
    if (s_axi_bready) s_axi_bvalid <= 1'b0;
    if (s_axi_rready) s_axi_rvalid <= 1'b0;
    if (s_axi_arvalid && s_axi_arready) {s_axi_rvalid, s_axi_rdata} <= {1'b1, crossed_count};

    if (m_axi_arready) m_axi_arvalid <= 1'b0;
    if (m_axi_awready) m_axi_awvalid <= 1'b0;
    if (m_axi_rready) {m_axi_wvalid, m_axi_wdata, m_axi_wlast} <= {m_axi_rvalid, m_axi_rdata, m_axi_rlast};
    if (m_axi_bvalid) begin
      m_axi_araddr <= m_axi_araddr + burst_bytes;
      m_axi_awaddr <= m_axi_awaddr + burst_bytes;
      bursts_left <= bursts_left - 32'd1;
      {m_axi_arvalid, m_axi_awvalid, irq} <= bursts_left == 32'd1 ? 3'b001 : 3'b110;
    end

    if (s_axi_awready) begin
      s_axi_bvalid <= 1'b1;
      case (s_axi_awaddr)
        4'h0: m_axi_araddr <= s_axi_wdata;
        4'h4: m_axi_awaddr <= s_axi_wdata;
        4'h8: {bursts_left, m_axi_arvalid, m_axi_awvalid} <= {s_axi_wdata, {2{s_axi_wdata != 32'd0}}};
        default: irq <= 1'b0;
      endcase
    end
    if (!aresetn) {s_axi_bvalid, s_axi_rvalid, m_axi_arvalid, m_axi_awvalid, m_axi_wvalid, irq} <= '0;
  end
endmodule
